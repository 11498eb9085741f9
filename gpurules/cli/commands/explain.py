"""``explain``, which shows the rules behind the predictions for the chosen rows."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from gpurules.cli import options, terminal
from gpurules.cli.data import read_for_model
from gpurules.cli.options import option, switch
from gpurules.errors import InputError
from gpurules.printable import counted

if TYPE_CHECKING:
    from gpurules.evaluation import Explanation
    from gpurules.rule_set import RuleSet

Batch: TypeAlias = tuple["RuleSet", Any]

_ROWS_AT_ONCE = 2000
"""Explanations take far more memory than their rows, so few are made at a time."""
_EXCERPT_WORDS = 30


def explain(
    model: options.ModelFile,
    data: Annotated[
        Path | None, typer.Argument(metavar="DATA", help="A data file, as for predict.")
    ] = None,
    rows: Annotated[
        list[str] | None, option("LIST", "Only these rows of DATA, from 1, such as 3,10-12.")
    ] = None,
    document: Annotated[
        list[str] | None, option("TEXT", "Explain this text. Repeatable.", "--document", "-d")
    ] = None,
    text: options.OtherText = None,
    label: options.ScoredLabel = None,
    reasons: Annotated[int, option("N", "The most reasons a row.")] = 3,
    as_json: Annotated[bool, switch("--json", "Print a line of JSON a row.")] = False,
    *,
    reading: options.UnlabelledReading,
) -> None:
    """Show the rules and words behind each prediction."""
    from gpurules.rule_set import load

    if (data is None) == (not document):
        raise InputError("give either a DATA file or --document TEXT")
    spans = [_span(part) for listed in rows or [] for part in listed.split(",")]
    rules = load(model)
    batches: Iterable[Batch]
    if data is not None:
        batches = read_for_model(data, rules, text, reading)
    elif rules.schema.kind == "text":
        import numpy as np

        batches = [(rules, np.array(document, object))]
    else:
        raise InputError("--document does not apply: the model tests columns, so give a DATA file")
    for numbers, (aligned, X) in _chosen(batches, spans):
        explanations = aligned.explain(X, label=label, reasons=reasons)
        lines = (
            _as_json(explanations, numbers)
            if as_json
            else _as_text(aligned, X, explanations, numbers)
        )
        terminal.result("\n".join(lines))


def _span(part: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?", part)
    span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
    if not span or not span.start:
        raise InputError(f"--rows takes numbers from 1 and ranges, such as 3,10-12, not {part!r}")
    return span


def _chosen(batches: Iterable[Batch], spans: Sequence[range]) -> Iterator[tuple[list[int], Batch]]:
    """Yield the rows in the spans, or all rows, with their numbers. Reading stops at the last."""
    first = 1
    for rules, X in batches:
        end = first + X.shape[0]
        here = (range(max(s.start, first), min(s.stop, end)) for s in spans or [range(end)])
        numbers = sorted(set(itertools.chain.from_iterable(here)))
        for k in range(0, len(numbers), _ROWS_AT_ONCE):
            chunk = numbers[k : k + _ROWS_AT_ONCE]
            yield chunk, (rules, X[[number - first for number in chunk]])
        if spans and all(span.stop <= end for span in spans):
            return
        first = end
    if beyond := [span.start for span in spans if span.start >= first]:
        has = counted(first - 1, "row")
        raise InputError(f"there is no row {beyond[0]}: the data has {has}")


def _as_json(explanations: "list[Explanation]", numbers: list[int]) -> Iterator[str]:
    for number, explanation in zip(numbers, explanations, strict=True):
        yield json.dumps({"row": number} | explanation.to_dict(), ensure_ascii=False)


def _as_text(
    rules: "RuleSet", X: Any, explanations: "list[Explanation]", numbers: list[int]
) -> Iterator[str]:
    from gpurules.evaluation.explaining.excerpts import Request, excerpts

    requests = list(itertools.starmap(Request.explaining, enumerate(explanations)))
    shown = excerpts(rules, X, requests, _EXCERPT_WORDS)
    for number, explanation, fields in zip(numbers, explanations, shown, strict=True):
        row = f": {', '.join(map(str, fields))}" if fields else ""
        yield f"Row {number}{row}\n{explanation}\n"
