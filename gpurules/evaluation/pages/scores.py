"""The report's scores: overall, by label, and the confusion matrix."""

import math
from collections.abc import Iterator

from gpurules.evaluation.metrics.layout import LISTED_CONFUSIONS, Matrix, confusions
from gpurules.evaluation.metrics.summary import Summary
from gpurules.evaluation.pages.markup import Html, joined, number, table, tag
from gpurules.evaluation.pages.rule_parts import amount, label, percent
from gpurules.rules.spelling import spell_label

LARGEST_MATRIX = 30
"""With more classes, the commonest confusions are listed instead."""
_LABELS_IN_VIEW = 20
_NAMED_COLUMNS = 5
_SHADES = 5


def overview(summary: Summary) -> Html:
    tiles = (
        tag("div", tag("dt", name), tag("dd", value), tag("dd", note, class_="faint"))
        for name, value, note in _figures(summary)
    )
    return tag("dl", tiles, class_="tiles")


def by_label(summary: Summary) -> Html:
    """Where the list is long enough to scroll, the commonest labels come first."""
    scores, heading = summary.per_class, "Label"
    if len(scores) > _LABELS_IN_VIEW:
        scores = tuple(sorted(scores, key=lambda score: -score.support))
        heading = f"Label ({len(scores):,}, commonest first)"
    names = ("Precision", "Recall", "F1", "Rows")
    rows = (
        tag(
            "tr",
            tag("td", label(score.label)),
            (number(percent(share)) for share in (score.precision, score.recall, score.f1)),
            number(amount(score.support)),
        )
        for score in scores
    )
    return table(
        [tag("th", heading), (number(name, "th") for name in names)], rows, id="label-table"
    )


def confusion(summary: Summary, matrix: Matrix) -> Html:
    classes = summary.classes
    if len(classes) > LARGEST_MATRIX:
        return _commonest(summary, matrix)

    def cell(true: int, given: int, weight: float) -> Html:
        if not weight:
            return tag("td", "0", class_="none")
        # The root keeps rare errors visible beside the diagonal.
        shade = math.ceil(_SHADES * math.sqrt(weight / sum(matrix[true])))
        title = f"{spell_label(classes[true])} predicted as {spell_label(classes[given])}"
        kind = "hit" if true == given else "miss"
        return tag("td", amount(weight), class_=f"{kind} shade{shade}", title=title)

    numbered = len(classes) > _NAMED_COLUMNS

    def heading(k: int) -> Html:
        key = [" ", tag("small", str(k + 1))] if numbered else None
        return tag("th", label(classes[k]), key, scope="row")

    rows = (
        tag("tr", heading(true), (cell(true, *entry) for entry in enumerate(row)))
        for true, row in enumerate(matrix)
    )
    columns = (
        tag("th", str(k) if numbered else label(name), title=spell_label(name))
        for k, name in enumerate(classes, 1)
    )
    note = tag("p", "A row for each true label, a column for each predicted one.", class_="faint")
    return joined([note, table([tag("td"), columns], rows, id="matrix")])


def _commonest(summary: Summary, matrix: Matrix) -> Html:
    cells = confusions(matrix)
    if not cells:
        return tag("p", "No class was taken for another.")
    rows = [
        tag("tr", (tag("td", label(summary.classes[k])) for k in pair), number(amount(weight)))
        for weight, *pair in cells[:LISTED_CONFUSIONS]
    ]
    note = f"Too many labels for a matrix: the commonest {len(rows)} of {len(cells):,} confusions."
    head = [tag("th", "True"), tag("th", "Predicted"), number("Rows", "th")]
    return joined([tag("p", note, class_="faint"), table(head, rows)])


def _figures(summary: Summary) -> Iterator[tuple[str, str, str]]:
    right = f"{amount(summary.correct)} of {amount(summary.total)} rows"
    if summary.kappa is None:
        yield "Micro F1", percent(summary.micro_f1), "all labels pooled"
        yield "Exactly right", percent(summary.accuracy), right
    else:
        yield "Accuracy", percent(summary.accuracy), right
        yield "Kappa", f"{summary.kappa:z.3f}", "0 is chance"
    yield "Macro F1", percent(summary.macro_f1), "mean of the labels"
    yield "Rules", amount(summary.rules), f"{amount(summary.conditions)} conditions"
