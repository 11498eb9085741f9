"""Figures and tables as plain text."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal


def figure(value: float) -> str:
    """``value`` rounded half up to four decimals, without trailing zeros."""
    every_digit = Context(prec=320, rounding=ROUND_HALF_UP)
    rounded = every_digit.quantize(Decimal(repr(float(value))), Decimal("0.0001"))
    return f"{rounded:zf}".rstrip("0").rstrip(".")


def listing(lines: Mapping[str, str]) -> str:
    """Each name with its figure beside it. A name without one is left out."""
    return "\n".join(f"{name:<29}{text}".rstrip() for name, text in lines.items() if text)


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Labels come last and unpadded, so that no length or script can upset the columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*(f"{cell:{align}{widths[k]}}" for k, cell in enumerate(row[:-1])), row[-1]])
        for row in rows
    )
