"""Results laid out as figures, plain-text tables and data frames."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from importlib.util import find_spec
from typing import Any

import narwhals as nw

from gpurules.errors import InputError
from gpurules.rules import Model, Rule
from gpurules.rules.amounts import amount_of

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


def figure(value: float) -> str:
    """Round half up to four decimals, and drop the trailing zeros."""
    every_digit = Context(prec=320, rounding=ROUND_HALF_UP)
    rounded = every_digit.quantize(Decimal(repr(float(value))), Decimal("0.0001"))
    return f"{rounded:zf}".rstrip("0").rstrip(".")


def listing(lines: Mapping[str, str]) -> str:
    """Put each figure beside its name. A name whose figure is empty is left out."""
    return "\n".join(f"{name:<29}{text}".rstrip() for name, text in lines.items() if text)


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Align all columns but the last, which holds users' text of any length and script."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*(f"{cell:{align}{widths[k]}}" for k, cell in enumerate(row[:-1])), row[-1]])
        for row in rows
    )


def rule_body(rule: Rule) -> str:
    return " AND ".join(map(str, rule.conditions)) or "ALWAYS"


def numbered_from_one(positions: Iterable[int]) -> list[int]:
    """Rows are numbered from 1 wherever the command shows them, in text and in JSON."""
    return [position + 1 for position in positions]


def attributes(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def frame_of(columns: Mapping[str, Any], backend: str | None) -> Any:
    """The default is pandas, which most callers expect, or else Polars, which is always there."""
    name: Any = ("pandas" if find_spec("pandas") else "polars") if backend is None else backend
    if name not in FRAME_LIBRARIES:
        raise InputError(f"backend must be one of {', '.join(FRAME_LIBRARIES)}, not {backend!r}.")
    if not find_spec(name):
        raise InputError(f"{name} is not installed: install it, or pass backend='polars'.")
    return nw.from_dict(columns, backend=name).to_native()


def rules_frame(model: Model, backend: str | None) -> Any:
    """Make the frame of `RuleSet.to_frame`, with the columns that suit the kind of model."""
    policy, rules = model.policy, model.rules + model.defaults
    default = policy.default_arrow.split()[0]
    columns: dict[str, list[Any]] = {
        "number": list(range(1, len(rules) + 1)),
        "rule": [rule_body(rule) for rule in model] + [default] * len(model.defaults),
        "size": [sum(condition.size for condition in rule.conditions) for rule in rules],
    }
    if policy.has_classes:
        columns["label"] = [rule.label for rule in rules]
    else:
        columns["amount"] = [float(amount_of(rule.points, model.scale)) for rule in rules]
    if policy.votes:
        columns["points"] = [rule.points for rule in rules]
        columns["log_odds"] = [rule.points * float(model.scale) for rule in rules]
    columns["covered"] = [float(rule.covered) for rule in rules]
    if policy.has_classes:
        columns["errors"] = [float(rule.errors) for rule in rules]
        columns["precision"] = [1 - r.errors / r.covered if r.covered else None for r in rules]
    columns["comment"] = [rule.comment for rule in rules]
    return frame_of(columns, backend)
