"""``mine``, which lists association rules or writes them as CSV."""

import csv
import io
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gpurules.cli import options, terminal
from gpurules.cli.cluster import ClusterOptions
from gpurules.cli.commands.predict import for_spreadsheet
from gpurules.cli.data import TrainingData, note_understood, without_ignored_warning
from gpurules.cli.learners import read_setting, text_columns
from gpurules.cli.options import option, switch
from gpurules.errors import InputError
from gpurules.files import atomic_write
from gpurules.printable import counted

if TYPE_CHECKING:
    from gpurules.estimators import MinedRules

RULES_PER_WRITE = 2**16


def mine(
    source: TrainingData,
    *,
    label: Annotated[str | None, option("LABEL", "Only the rules about this label.")] = None,
    top: Annotated[
        int | None, option("N", "How many rules to give; by default a few for each label.")
    ] = None,
    every: Annotated[bool, switch("--all", "Give every rule that passes.")] = False,
    by: Annotated[
        str | None,
        option(
            "MEASURE", "correlation (the default), confidence, lift, certainty_factor or support."
        ),
    ] = None,
    min_support: Annotated[
        float | None, option("SHARE", "Of all rows, those that a rule must be right on.")
    ] = None,
    min_confidence: Annotated[
        float | None, option("SHARE", "Of a rule's rows, those that it must be right on.")
    ] = None,
    max_conditions: Annotated[
        int | None, option("N", "The most conditions in a rule; 2 unless given.")
    ] = None,
    no_negation: Annotated[bool, switch("--no-negation", "Use neither NOT nor !=.")] = False,
    redundant: Annotated[
        bool, switch("--redundant", "Keep rules that a shorter one makes needless.")
    ] = False,
    settings: Annotated[list[str] | None, options.setting("Any parameter of mine_rules.")] = None,
    backend: options.Backend = "auto",
    cluster: ClusterOptions,
    output: Annotated[
        Path | None, options.output("FILE", "Write a CSV here, and print nothing.")
    ] = None,
) -> None:
    """List the strongest association rules for and against each label."""
    from gpurules.estimators.mining import Mining
    from gpurules.learners.search import reporting

    files = cluster.files(source.data)
    terminal.check_output(output, *files)
    if every and top is not None:
        raise InputError("give either --top or --all, not both")
    given = {
        "label": label,
        "top": top,
        "by": by,
        "min_support": min_support,
        "min_confidence": min_confidence,
        "max_conditions": max_conditions,
        "negation": not no_negation,
        "redundant": redundant,
        "backend": backend,
    }
    mining = Mining.of(options.given(given) | dict(map(read_setting, settings or [])))
    mining.top = None if every else mining.top
    mining.text_columns = texts = [*text_columns(mining), *(source.texts or [])]
    mining.number_columns = source.reading.numbers or mining.number_columns
    if cluster.scheduler is None:  # Other machines may have a backend that this one lacks.
        mining.check_parameters()

    read = replace(source, texts=texts).read
    with without_ignored_warning(), cluster.dataset(files, read) as dataset:
        start = time.perf_counter()
        with terminal.progress_bar("Mining") as advance, reporting(advance):
            rules = mining.mine(dataset.X, dataset.y, dataset.weights, dataset.feature_names)
        seconds = time.perf_counter() - start
    if output is None:
        terminal.result(rules)
    else:
        _write_csv(rules, output)
    note_understood(dataset, mining)
    is_cut = len(rules) > 0 and mining.top in ("auto", len(rules))
    more = "; these are the best, and --all gives every one" * is_cut
    terminal.note(f"{counted(len(rules), 'rule')} in {seconds:.2f} s{more}")


def _write_csv(rules: "MinedRules", output: Path) -> None:
    with atomic_write(output) as file:
        for first in range(0, max(len(rules), 1), RULES_PER_WRITE):
            columns, text = rules[first : first + RULES_PER_WRITE].to_dict(), io.StringIO()
            for name in ("conditions", "label"):
                columns[name] = [for_spreadsheet(str(cell)) for cell in columns[name]]
            # Text is always quoted, since many spreadsheets also split at semicolons and tabs.
            writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            writer.writerows([columns] if first == 0 else [])
            writer.writerows(zip(*columns.values(), strict=True))
            file.write(text.getvalue().encode())
