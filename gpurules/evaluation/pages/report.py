"""`report_html`: a self-contained page about a model on labelled rows."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.encoding.inputs import Table, read_input
from gpurules.errors import require_count
from gpurules.evaluation.applying import Trace, predictor_of, rules_and_input
from gpurules.evaluation.explaining.excerpts import Field, Request, excerpts
from gpurules.evaluation.explaining.explain import explain
from gpurules.evaluation.explaining.explanation import (
    Block,
    Explanation,
    abridged,
    nearest_blocks,
    votes_by_label,
)
from gpurules.evaluation.explaining.rule_scoring import score_amounts, score_rules
from gpurules.evaluation.explaining.rule_table import (
    RuleTable,
    contribution_decimals,
)
from gpurules.evaluation.metrics.classification import outcomes_of, summarise
from gpurules.evaluation.metrics.labels import LabelSet, label_sets
from gpurules.evaluation.metrics.ranking import pooled
from gpurules.evaluation.metrics.regression import estimates_of, summarise_estimates
from gpurules.evaluation.metrics.scoring import take
from gpurules.evaluation.metrics.summary import LISTED_CONFUSIONS, Summary, confusions
from gpurules.evaluation.pages.charts import Alerts, Curve, QuantityAxis, Residuals, Steps
from gpurules.evaluation.pages.rendering import assets, render
from gpurules.prediction.census import Census
from gpurules.prediction.points import are_no_and_yes, chosen_label, has_two_sides
from gpurules.rules import Condition, Model
from gpurules.rules.rule import Label

LARGEST_MATRIX = 30
"""With more classes than this, the commonest confusions are listed in place of the matrix."""
_SHADES = 5
_MANY_RULES = 300
"""A larger model quotes fewer rows under each rule, since the quotes are most of a page's size."""
_WORDS_PER_QUOTE = 20
_WORDS_PER_CARD = 70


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
        # Reading has collected a lazy frame. Keeping the result lets its rows be quoted.
        X = nw.to_native(data.source, pass_through=True)
    contents = _classifier_page if rules.policy.has_classes else _regression_page
    template, context = contents(rules, X, y, sample_weight, examples, label)
    style, script = assets("rules.css", "report.css"), assets("report.js")
    return render(
        template, title=title, style=style, script=script, digest=_digest, model=rules, **context
    )


def _classifier_page(
    rules: Model, X: Any, y: Any, sample_weight: Any, examples: int, label: Label | None
) -> tuple[str, dict[str, Any]]:
    """Return the name of the template, and the values that it shows."""
    outcomes = outcomes_of(rules, X, y, sample_weight)
    summary = summarise([outcomes])
    focus = _focus(rules, summary, label)
    alerts = Alerts(pooled([outcomes.scored], summary.classes), focus, outcomes.multi_label)
    n_quotes = min(examples, 3 if len(rules) <= _MANY_RULES else 2)
    scores = score_rules(rules, X, y, sample_weight, examples=n_quotes)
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


def _regression_page(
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
        shown = excerpts(rules, chosen, requests, _WORDS_PER_CARD)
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
    """Choose the one label that alerts are for, if there is one, and return its column."""
    if label is not None or rules.positive is not None:
        return summary.classes.index(chosen_label(rules, label))
    if summary.positive is None:
        return None
    if are_no_and_yes(rules.classes):
        return 1
    first, second = (score.support for score in summary.per_class[:2])
    return 0 if 0 < first < second or not second else 1


def _digest(source: str) -> str:
    """Hash an inline style or script, so that the page's Content-Security-Policy allows it."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


class Quote(NamedTuple):
    row: int
    labels: LabelSet
    probability: float
    """The whole model's probability for the label of the rule that quotes the row."""
    fields: list[Field]


class Quoter:
    """Prepares the rows that a classifier's page quotes: under each rule, and as cards.

    With two classes, ``second_side`` is the one whose points always get the second colour.
    """

    def __init__(
        self, model: Model, X: Any, truth: Sequence[LabelSet | None], second_side: Label | None
    ) -> None:
        self.model, self.X, self.truth, self.second_side = model, X, truth, second_side
        self._predictor = predictor_of(model)
        self._most_points = max((abs(rule.points) for rule in model), default=0)

    def shade(self, points: float, label: Label | None = None) -> str:
        """Choose the CSS classes for points. A square root makes weak rules visible."""
        share = min(abs(points) / (self._most_points or 1), 1)
        is_against = (points < 0) != (label is not None and label == self.second_side)
        return f"{'con' if is_against else 'pro'} weight{math.ceil(_SHADES * math.sqrt(share))}"

    def of_rules(self, scores: RuleTable) -> list[tuple[list[Quote], list[Quote]]]:
        """Quote each rule's right matches and its errors."""
        lists = [(s.rule, rows) for s in scores for rows in (s.right_examples, s.examples)]
        requests = [Request(row, rule.conditions) for rule, rows in lists for row in rows]
        shown = iter(excerpts(self.model, self.X, requests, _WORDS_PER_QUOTE))
        quoted = sorted({request.row for request in requests})
        chances = dict(zip(quoted, self._probabilities(quoted), strict=True))
        quotes = [
            [Quote(k, self.truth[k] or (), chances[k][rule.label], next(shown)) for k in rows]
            for rule, rows in lists
        ]
        return list(zip(quotes[::2], quotes[1::2], strict=True))

    def cards(self, among: Sequence[int], most: int) -> Iterator[dict[str, Any]]:
        """Pick evenly spread rows from ``among``, and yield what the card of each shows."""
        n = min(most, len(among))
        rows = [among[k * len(among) // n] for k in range(n)]
        chosen, truth = take(self.X, np.array(rows)), [self.truth[row] or () for row in rows]
        explanations = explain(self.model, chosen)
        contests = list(map(self._contest, explanations, truth))
        requests = list(map(_request, range(n), explanations, truth, contests))
        shown = excerpts(self.model, chosen, requests, _WORDS_PER_CARD)
        chances = self._probabilities(rows)
        for k, why in enumerate(explanations):
            listed, left_out = abridged(why, keep=truth[k])
            yield {
                "row": rows[k],
                "truth": truth[k],
                "probabilities": chances[k],
                "fields": shown[k],
                "contest": list(contests[k]),
                "why": why,
                "matched": listed.matched,
                "votes": votes_by_label(listed),
                "left_out": left_out,
                "blocked": [(b.number, b.rule, _failed(b)) for b in nearest_blocks(why)],
            }

    def _contest(self, why: Explanation, truth: LabelSet) -> dict[Label, int]:
        """Choose the labels whose points a card's marks show, each with the sign +1 or -1.

        With one label per row, the winner is set against the true label, or else the runner-up.
        With several, one label is shown: one that the model got wrong, or else the highest.
        """
        if isinstance(why.prediction, list):
            mistaken = [label for label in why.totals if (label in why.labels) != (label in truth)]
            return dict.fromkeys([*mistaken, *why.totals][:1], 1)
        ranked = list(why.totals)
        labels = dict.fromkeys([*ranked[:1], *(k for k in truth if k in ranked), *ranked])
        in_turn = sorted(labels, key=lambda label: label == self.second_side)
        return dict(zip(in_turn, (1, -1), strict=False))

    def _probabilities(self, rows: Sequence[int]) -> list[dict[Label, float]]:
        if not rows:
            return []
        census = Census(self._predictor.expected)  # The report's scores have given any warnings.
        table = self._predictor.predict_proba(take(self.X, np.array(rows)), census).tolist()
        return [dict(zip(self.model.classes, line, strict=True)) for line in table]


def _request(row: int, why: Explanation, truth: LabelSet, contest: Mapping[Label, int]) -> Request:
    """Choose what to mark on a card. In a vote, a rule's visible conditions share its points."""
    request = Request.explaining(row, why, truth)
    if not contest:
        return request
    earned: dict[Condition, float] = defaultdict(float)
    for rule in (match.rule for match in why.matched if match.rule.label in contest):
        visible = [c for c in why.met(rule) if not (c.negated and c.terms)]
        for condition in visible:
            earned[condition] += contest[rule.label] * rule.points / len(visible)
    return request._replace(met=sorted(earned, key=lambda c: -abs(earned[c])), points=earned)


def _failed(block: Block) -> list[Condition]:
    """List the negations of a blocked rule that the row fails."""
    negations = (c for c in block.rule.conditions if c.negated)
    return [c for c in negations if set(c.opposite().members) & set(block.by)]
