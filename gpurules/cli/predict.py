"""``predict``."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import aligned, batches, text_column
from gpurules.cli.output import check_output
from gpurules.files import atomic_write
from gpurules.readers import Dataset, ReadOptions

if TYPE_CHECKING:
    from gpurules.rules import RuleSet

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
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here.")
    ] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write a CSV with the predicted label of each row."""
    from gpurules.rules import load

    if output is not None:
        check_output(output, model, data)
    rules = load(model)
    datasets = batches(data, rules, text_column(rules, text, data), reading)
    if output is not None:
        with atomic_write(output) as file:
            for chunk in _chunks(rules, datasets, proba, for_spreadsheet):
                file.write(chunk.encode())
        return
    for chunk in _chunks(rules, datasets, proba, str):
        sys.stdout.buffer.write(
            (terminal.printable(chunk) if sys.stdout.isatty() else chunk).encode()
        )
        sys.stdout.buffer.flush()


def for_spreadsheet(cell: str) -> str:
    """``cell``, behind an apostrophe where a spreadsheet would run it as a formula."""
    is_formula = _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _chunks(
    rules: "RuleSet",
    datasets: Iterable[Dataset],
    proba: bool,
    guard: Callable[[str], str],
) -> Iterator[str]:
    """CSV text, a batch at a time. The header waits for the first, so bad input prints nothing."""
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
            header = header and f"file,{header}"
            named = zip(batch.files, lines, strict=True)
            lines = (f"{_quoted(guard(file))},{line}" for file, line in named)
        yield header + "".join(f"{line}\n" for line in lines)
        header = ""


def _predictions(rules: "RuleSet", X: Any) -> list[str]:
    """A label, or for a multi-label model a JSON array of labels, for each row."""
    from gpurules.evaluation.truth import label_sets

    if rules.label_form == "single":
        return [str(label) for label in rules.predict(X).tolist()]
    rows = label_sets(rules.predict(X), rules.classes, multi_label=True)
    return [json.dumps(labels, ensure_ascii=False) for labels in rows]


def _quoted(cell: str) -> str:
    """One CSV field. Semicolons and tabs are quoted too, since many spreadsheets split at them."""
    plain = cell and not re.search(r'[",;\t\r\n]', cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
