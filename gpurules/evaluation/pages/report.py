"""One page about a model on labelled rows, which needs no other file and no network."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from gpurules.encoding.inputs import Table, read_input
from gpurules.errors import require_count
from gpurules.evaluation.explaining.excerpts import Request, excerpts
from gpurules.evaluation.explaining.explanation import abridged, nearest_blocks, votes_by_label
from gpurules.evaluation.explaining.reasons import explain
from gpurules.evaluation.explaining.rule_scoring import score_rules
from gpurules.evaluation.explaining.rule_table import contribution_decimals
from gpurules.evaluation.metrics.folds import take
from gpurules.evaluation.metrics.labels import LabelSet, label_sets
from gpurules.evaluation.metrics.outcomes import summarise
from gpurules.evaluation.metrics.ranking import pooled
from gpurules.evaluation.metrics.scoring import outcomes_of, rules_and_input
from gpurules.evaluation.metrics.summary import LISTED_CONFUSIONS, Summary, confusions
from gpurules.evaluation.pages.alerts import Alerts
from gpurules.evaluation.pages.curve import Curve
from gpurules.evaluation.pages.rendering import assets, render
from gpurules.prediction.points import chosen_label
from gpurules.rules import Model
from gpurules.rules.rule import Label

LARGEST_MATRIX = 30
"""With more classes, the commonest confusions are listed instead."""
_ERRORS_OF_A_RULE = 3
_WORDS_OF_AN_ERROR = 24
_WORDS_OF_AN_EXAMPLE = 70


def report_html(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    title: str = "Rule report",
    examples: int = 6,
    label: Label | None = None,
) -> str:
    """The page for a ``RuleSet`` or a fitted estimator.

    It quotes ``examples`` wrong and as many right rows, and up to three errors of each rule.
    With 0 it quotes nothing from ``X``. The thresholds are those of ``label``: by default the
    rarer of two classes in these rows, and with more, all of them together.
    """
    require_count("examples", examples, 0)
    rules, X = rules_and_input(model, X)
    if isinstance(data := read_input(X), Table):
        X = nw.to_native(data.source, pass_through=True)  # A lazy frame runs once, and has rows.
    outcomes = outcomes_of(rules, X, y, sample_weight)
    summary = summarise([outcomes])
    focus = _focus(rules, summary, label)
    alerts = Alerts(pooled([outcomes.scored], summary.classes), focus, outcomes.multi_label)
    scores = score_rules(rules, X, y, sample_weight, examples=min(examples, _ERRORS_OF_A_RULE))
    truth = label_sets(y, rules.classes, rules.label_form != "single")

    errors = [Request(row, score.rule.conditions) for score in scores for row in score.examples]
    style, script = assets("rules.css", "report.css"), assets("report.js")
    return render(
        "report.html",
        title=title,
        style=style,
        script=script,
        digest=_digest,
        model=rules,
        truth=truth,
        summary=summary,
        largest_matrix=LARGEST_MATRIX,
        confusions=confusions(summary.confusion or ()),
        listed_confusions=LISTED_CONFUSIONS,
        focus=None if focus is None else summary.per_class[focus],
        alerts=alerts,
        scores=scores,
        decimals=contribution_decimals(scores),
        curve=Curve(scores.curve),
        next_error=iter(excerpts(rules, X, errors, _WORDS_OF_AN_ERROR)).__next__,
        examples=[
            (verdict, len(rows), list(_examples(rules, X, truth, rows, min(examples, len(rows)))))
            for verdict, rows in (("wrong", scores.wrong), ("right", scores.right))
            if rows and examples
        ],
    )


def _focus(rules: Model, summary: Summary, label: Label | None) -> int | None:
    """The column of the one label that alerts are for, if any."""
    if label is not None:
        return summary.classes.index(chosen_label(rules, label))
    if summary.positive is None:
        return None
    first, second = (score.support for score in summary.per_class[:2])
    return 0 if 0 < first < second or not second else 1


def _examples(
    rules: Model, X: Any, truth: Sequence[LabelSet | None], among: Sequence[int], n: int
) -> Iterator[dict[str, Any]]:
    """``n`` of the rows ``among``, evenly spread, each with what its card shows."""
    rows = [among[k * len(among) // n] for k in range(n)]
    some, true = take(X, np.array(rows)), [truth[row] or () for row in rows]
    explanations = explain(rules, some)
    requests = list(map(Request.explaining, range(n), explanations, true))
    shown = excerpts(rules, some, requests, _WORDS_OF_AN_EXAMPLE)
    for row, labels, why, fields in zip(rows, true, explanations, shown, strict=True):
        listed, left_out = abridged(why, keep=labels)
        yield {
            "row": row,
            "fields": fields,
            "why": why,
            "matched": listed.matched,
            "votes": votes_by_label(listed),
            "left_out": left_out,
            "blocked": [
                (
                    n,
                    rule,
                    [
                        c
                        for c in rule.conditions
                        if c.negated and set(c.opposite().members) & set(by)
                    ],
                )
                for n, rule, by in nearest_blocks(why)
            ],
        }


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
