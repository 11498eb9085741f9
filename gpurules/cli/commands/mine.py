"""``mine``."""

import csv
import io
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import cluster, options, terminal
from gpurules.cli.commands.predict import for_spreadsheet
from gpurules.cli.data import note_understood, read_labelled, without_ignored_warning
from gpurules.cli.learners import read_setting, text_columns
from gpurules.cli.terminal import check_output
from gpurules.errors import InputError
from gpurules.files import atomic_write
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.estimators import MinedRules

RULES_A_WRITE = 2**16


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning)


@options.reads_data
def mine(
    data: options.DataFile,
    target: options.Target = None,
    text: options.Text = None,
    texts: options.Texts = None,
    drop: options.Drop = None,
    label: Annotated[str | None, _option("LABEL", "Only the rules about this label.")] = None,
    top: Annotated[
        int | None, _option("N", "How many rules to give; by default a few for each label.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Give every rule that passes.")] = False,
    by: Annotated[
        str | None,
        _option(
            "MEASURE", "correlation (the default), confidence, lift, certainty_factor or support."
        ),
    ] = None,
    min_support: Annotated[
        float | None, _option("SHARE", "Of all rows, those that a rule must be right on.")
    ] = None,
    min_confidence: Annotated[
        float | None, _option("SHARE", "Of a rule's rows, those that it must be right on.")
    ] = None,
    max_conditions: Annotated[
        int | None, _option("N", "The most conditions in a rule; 2 unless given.")
    ] = None,
    no_negation: Annotated[
        bool, typer.Option("--no-negation", help="Use neither NOT nor !=.")
    ] = False,
    redundant: Annotated[
        bool, typer.Option("--redundant", help="Keep rules that a shorter one makes needless.")
    ] = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Any parameter of mine_rules. Repeatable."
        ),
    ] = None,
    backend: options.Backend = "auto",
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write a CSV here, and print nothing."),
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """List the strongest association rules for and against each label."""
    from gpurules.estimators.mining import Mining
    from gpurules.learners.search import reporting

    connection = cluster.wanted(scheduler, workers)
    files = [data] if connection is None else cluster.files_of(data)
    if output is not None:
        check_output(output, *files)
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
    given = {name: value for name, value in given.items() if value is not None}
    mining = Mining.of(given | dict(map(read_setting, settings or [])))
    mining.top = None if every else mining.top
    mining.text_columns = texts = [*text_columns(mining), *(texts or [])]
    mining.number_columns = reading.numbers or mining.number_columns
    if scheduler is None:  # other machines may have a backend that this one lacks
        mining.check_parameters()

    read = partial(
        read_labelled, target=target, text=text, reading=reading, drop=drop or [], texts=texts
    )
    with without_ignored_warning(), connection or nullcontext() as running:
        dataset = read(data) if running is None else cluster.read_everywhere(running, files, read)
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
    terminal.note(f"{terminal.counted(len(rules), 'rule')} in {seconds:.2f} s{more}")


def _write_csv(rules: "MinedRules", output: Path) -> None:
    with atomic_write(output) as file:
        for first in range(0, max(len(rules), 1), RULES_A_WRITE):
            columns, text = rules[first : first + RULES_A_WRITE].to_dict(), io.StringIO()
            for name in ("conditions", "label"):
                columns[name] = [for_spreadsheet(str(cell)) for cell in columns[name]]
            # Text is always quoted, since many spreadsheets also split at semicolons and tabs.
            writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            writer.writerows([columns] if first == 0 else [])
            writer.writerows(zip(*columns.values(), strict=True))
            file.write(text.getvalue().encode())
