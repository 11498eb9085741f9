"""A summary as plain text."""

import unicodedata
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal

from gpurules.evaluation.metrics.summary import Summary
from gpurules.rules.rule import Label

WIDEST_MATRIX = 100
"""In characters. A wider confusion matrix would wrap, so its largest cells are listed instead."""
LISTED_CONFUSIONS = 20

Matrix = Sequence[Sequence[float]]


def render(summary: Summary) -> str:
    parts = [overview(summary), _per_class(summary)]
    if summary.confusion is not None:
        parts.append(_confusion(summary.confusion, [_name(label) for label in summary.classes]))
    return "\n\n".join(parts)


def figure(value: float) -> str:
    """``value`` rounded half up to four decimals, without trailing zeros."""
    every_digit = Context(prec=320, rounding=ROUND_HALF_UP)
    rounded = every_digit.quantize(Decimal(repr(float(value))), Decimal("0.0001"))
    return f"{rounded:zf}".rstrip("0").rstrip(".")


def overview(summary: Summary) -> str:
    """The figures that describe all classes together."""
    right = "Exactly right" if summary.confusion is None else "Correct"
    lines = [
        (right, summary.correct, f"({figure(100 * summary.accuracy)} %)"),
        ("Wrong", summary.total - summary.correct, f"({figure(100 - 100 * summary.accuracy)} %)"),
        ("Total", summary.total, ""),
        ("Unlabelled, left out", summary.unlabelled or None, ""),
        ("Kappa", summary.kappa, ""),
        ("Mean absolute error", summary.mean_absolute_error, ""),
        ("Root mean squared error", summary.root_mean_squared_error, ""),
        ("Relative absolute error", summary.relative_absolute_error, "%"),
        ("Root relative squared error", summary.root_relative_squared_error, "%"),
        ("Micro F1", summary.micro_f1 if summary.confusion is None else None, ""),
        ("Macro F1", summary.macro_f1, ""),
        ("Rules", summary.rules, f"({figure(summary.conditions)} conditions)"),
    ]
    return "\n".join(
        f"{name:<29}{figure(value)} {note}".rstrip()
        for name, value, note in lines
        if value is not None
    )


def _per_class(summary: Summary) -> str:
    rows = [
        [*map(figure, (score.precision, score.recall, score.f1, score.support)), _name(score.label)]
        for score in summary.per_class
    ]
    return table([["Precision", "Recall", "F1", "Support", "Class"], *rows], align="<")


def _confusion(matrix: Matrix, names: Sequence[str]) -> str:
    if len(names) <= WIDEST_MATRIX // 3:  # No column is narrower than three characters.
        numbers = [f"#{k + 1}" for k in range(len(names))]
        rows = [[*map(figure, row), f"{numbers[k]} {names[k]}"] for k, row in enumerate(matrix)]
        text = table([[*numbers, "<- predicted"], *rows], align=">")
        if text.index("<-") <= WIDEST_MATRIX:
            return f"Confusion matrix\n{text}"
    return _commonest_confusions(matrix, names)


def confusions(matrix: Matrix) -> list[tuple[float, int, int]]:
    """The weight, true class and predicted class of each kind of error, commonest first."""
    cells = [
        (weight, true, predicted)
        for true, row in enumerate(matrix)
        for predicted, weight in enumerate(row)
        if weight and true != predicted
    ]
    return sorted(cells, key=lambda cell: -cell[0])


def _commonest_confusions(matrix: Matrix, names: Sequence[str]) -> str:
    cells = confusions(matrix)
    if not cells:
        return "No class was taken for another."
    largest = [[figure(n), f"{names[a]} -> {names[b]}"] for n, a, b in cells[:LISTED_CONFUSIONS]]
    rows = [["Rows", "True -> predicted"], *largest]
    return f"Commonest confusions ({len(largest)} of {len(cells)})\n{table(rows, align='>')}"


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Labels come last and unpadded, so that no length or script can upset the columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*(f"{cell:{align}{widths[k]}}" for k, cell in enumerate(row[:-1])), row[-1]])
        for row in rows
    )


def _name(label: Label) -> str:
    """The label itself, or quoted where it would be invisible or would steer a terminal."""
    text = str(label)
    hidden = not text or text != text.strip()
    steers = any(unicodedata.category(character)[0] == "C" for character in text)
    return repr(text) if hidden or steers else text
