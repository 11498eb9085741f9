"""One page about a model on labelled rows, which needs no other file and no network."""

import base64
import hashlib
from typing import Any

import narwhals as nw

from gpurules.encoding.inputs import Table, read_input
from gpurules.errors import require_count
from gpurules.evaluation.explaining.amount_table import score_amounts
from gpurules.evaluation.explaining.excerpts import Request, excerpts
from gpurules.evaluation.explaining.reasons import explain
from gpurules.evaluation.explaining.rule_scoring import score_rules
from gpurules.evaluation.explaining.rule_table import contribution_decimals
from gpurules.evaluation.explaining.trace import Trace
from gpurules.evaluation.metrics.folds import take
from gpurules.evaluation.metrics.labels import label_sets
from gpurules.evaluation.metrics.outcomes import summarise
from gpurules.evaluation.metrics.ranking import pooled
from gpurules.evaluation.metrics.regression import summarise_estimates
from gpurules.evaluation.metrics.scoring import estimates_of, outcomes_of, rules_and_input
from gpurules.evaluation.metrics.summary import LISTED_CONFUSIONS, Summary, confusions
from gpurules.evaluation.pages.alerts import Alerts
from gpurules.evaluation.pages.curve import Curve
from gpurules.evaluation.pages.quoting import WORDS_OF_A_CARD, Quoter, quota
from gpurules.evaluation.pages.rendering import assets, render
from gpurules.evaluation.pages.residuals import QuantityAxis, Residuals
from gpurules.evaluation.pages.steps import Steps
from gpurules.prediction.points import are_no_and_yes, chosen_label, has_two_sides
from gpurules.rules import Model
from gpurules.rules.rule import Label

LARGEST_MATRIX = 30
"""With more classes, the commonest confusions are listed instead."""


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

    It quotes ``examples`` wrong and as many right rows, and for each rule up to three errors
    and three right matches. With 0 it quotes nothing from ``X``. The thresholds are those of
    ``label``. The default is the model's ``positive`` or a label such as 1 or yes, or else the
    rarer of two classes in these rows, and with more, all together.
    A regression model's page has charts of the residuals, and quotes the rows missed by most.
    """
    require_count("examples", examples, 0)
    rules, X = rules_and_input(model, X)
    if isinstance(data := read_input(X), Table):
        X = nw.to_native(data.source, pass_through=True)  # A lazy frame runs once, and has rows.
    contents = _of_labels if rules.policy.has_classes else _of_numbers
    template, context = contents(rules, X, y, sample_weight, examples, label)
    style, script = assets("rules.css", "report.css"), assets("report.js")
    return render(
        template, title=title, style=style, script=script, digest=_digest, model=rules, **context
    )


def _of_labels(
    rules: Model, X: Any, y: Any, sample_weight: Any, examples: int, label: Label | None
) -> tuple[str, dict[str, Any]]:
    outcomes = outcomes_of(rules, X, y, sample_weight)
    summary = summarise([outcomes])
    focus = _focus(rules, summary, label)
    alerts = Alerts(pooled([outcomes.scored], summary.classes), focus, outcomes.multi_label)
    scores = score_rules(rules, X, y, sample_weight, examples=min(examples, quota(rules)))
    truth = label_sets(y, rules.classes, rules.label_form)
    second_side = rules.classes[min(focus or 0, 1)] if has_two_sides(rules) else None
    quoter = Quoter(rules, X, truth, second_side)
    return "report.html", {
        "steps": Steps.of(rules, second_side),
        "summary": summary,
        "largest_matrix": LARGEST_MATRIX,
        "confusions": confusions(summary.confusion or ()),
        "listed_confusions": LISTED_CONFUSIONS,
        "focus": None if focus is None else summary.per_class[focus],
        "alerts": alerts,
        "scores": scores,
        "decimals": contribution_decimals(scores),
        "curve": Curve(scores.curve),
        "quotes": quoter.of_rules(scores),
        "shade": quoter.shade,
        "examples": [
            (verdict, len(rows), list(quoter.cards(rows, examples)))
            for verdict, rows in (("wrong", scores.wrong), ("right", scores.right))
            if rows and examples
        ],
    }


def _of_numbers(
    rules: Model, X: Any, y: Any, sample_weight: Any, examples: int, label: Label | None
) -> tuple[str, dict[str, Any]]:
    if label is not None:
        rules.require_classes("labels")
    estimates = estimates_of(rules, X, y, sample_weight)
    summary, scores = summarise_estimates([estimates]), score_amounts(Trace(rules, X), estimates, 0)
    axis, misses = QuantityAxis(0, max(scores.curve)), []
    if len(worst := estimates.worst_first()[:examples]):
        rows = estimates.rows[worst]
        explanations = explain(rules, chosen := take(X, rows))
        requests = [Request.explaining(k, why) for k, why in enumerate(explanations)]
        shown = excerpts(rules, chosen, requests, WORDS_OF_A_CARD)
        misses = list(
            zip(rows.tolist(), estimates.actual[worst].tolist(), explanations, shown, strict=True)
        )
    return "regression.html", {
        "steps": Steps.of(rules, None),
        "summary": summary,
        "scores": scores,
        "residuals": Residuals(estimates),
        "curve": Curve(list(map(axis.reduced, scores.curve)), axis.title("RMSE")),
        "misses": misses,
    }


def _focus(rules: Model, summary: Summary, label: Label | None) -> int | None:
    """The column of the one label that alerts are for, if any."""
    if label is not None or rules.positive is not None:
        return summary.classes.index(chosen_label(rules, label))
    if summary.positive is None:
        return None
    if are_no_and_yes(rules.classes):
        return 1
    first, second = (score.support for score in summary.per_class[:2])
    return 0 if 0 < first < second or not second else 1


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
