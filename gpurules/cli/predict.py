"""``predict``."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import cluster, options
from gpurules.cli.data import aligned, batches, text_column
from gpurules.cli.output import check_output, write
from gpurules.readers import Dataset, ReadOptions

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@options.reads_data
def predict(
    model: options.ModelFile,
    data: options.DataFile,
    text: options.OtherText = None,
    proba: Annotated[
        bool, typer.Option("--proba", help="Add a column p(LABEL) for each class.")
    ] = False,
    scheduler: options.Scheduler = None,
    workers: options.Workers = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a CSV with the predicted label of each row."""
    from gpurules.rule_set import load

    connection = cluster.wanted(scheduler, workers)
    files = [data] if connection is None else cluster.files_of(data)
    if output is not None:
        check_output(output, model, *files)
    rules = load(model)
    read = partial(batches, rules=rules, text=text_column(rules, text, data), reading=reading)
    guard = str if output is None else for_spreadsheet
    with connection or nullcontext() as running:
        if running is None:
            chunks = _chunks(rules, read(data), proba, guard)
        else:
            work = partial(_chunks_of_file, rules=rules, read=read, proba=proba, guard=guard)
            chunks = chain.from_iterable(cluster.in_order(running, files, work))
        write(_under_one_header(chunks), output)


def for_spreadsheet(cell: str) -> str:
    """``cell``, behind an apostrophe where a spreadsheet would run it as a formula."""
    is_formula = _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _chunks(
    rules: "RuleSet",
    datasets: Iterable[Dataset],
    proba: bool,
    guard: Callable[[str], str],
) -> Iterator[tuple[str, str]]:
    """CSV text, a batch at a time, each with its header."""
    names = ["prediction", *(f"p({label})" for label in rules.classes if proba)]
    header = ",".join(map(_quoted, names)) + "\n"
    cell = lru_cache(4096)(lambda value: _quoted(guard(value)))
    for batch in datasets:
        model = aligned(rules, batch)
        lines: Iterable[str] = map(cell, _predictions(model, batch.X))
        if proba:
            rows = zip(lines, model.predict_proba(batch.X).tolist(), strict=True)
            lines = (",".join([label, *map(repr, row)]) for label, row in rows)
        if batch.files is not None:
            named = zip(batch.files, lines, strict=True)
            lines = (f"{_quoted(guard(file))},{line}" for file, line in named)
        yield "file," * (batch.files is not None) + header, "".join(f"{line}\n" for line in lines)


def _chunks_of_file(
    file: Path, read: Callable[[Path], Iterable[Dataset]], **settings: Any
) -> list[tuple[str, str]]:
    return list(_chunks(datasets=read(file), **settings))


def _under_one_header(chunks: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The header waits for the first batch, so bad input prints nothing."""
    return (lines if number else header + lines for number, (header, lines) in enumerate(chunks))


def _predictions(rules: "RuleSet", X: Any) -> list[str]:
    """A label, or for a multi-label model a JSON array of labels, for each row."""
    from gpurules.evaluation.metrics.labels import label_sets

    if rules.label_form == "single":
        return [str(label) for label in rules.predict(X).tolist()]
    rows = label_sets(rules.predict(X), rules.classes, multi_label=True)
    return [json.dumps(labels, ensure_ascii=False) for labels in rows]


def _quoted(cell: str) -> str:
    """One CSV field. Semicolons and tabs are quoted too, since many spreadsheets split at them."""
    plain = cell and not re.search(r'[",;\t\r\n]', cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
