"""The rows that the report quotes: under each rule, and as cards with their reasons."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.evaluation.explaining.excerpts import Field, Request, excerpts
from gpurules.evaluation.explaining.explanation import (
    Block,
    Explanation,
    abridged,
    nearest_blocks,
    votes_by_label,
)
from gpurules.evaluation.explaining.reasons import explain
from gpurules.evaluation.explaining.rule_table import RuleTable
from gpurules.evaluation.metrics.folds import take
from gpurules.evaluation.metrics.labels import LabelSet
from gpurules.prediction.census import Census
from gpurules.prediction.predictor import Predictor
from gpurules.rules import Condition, Model
from gpurules.rules.rule import Label

_SHADES = 5
_MANY_RULES = 300
_WORDS_OF_A_QUOTE = 20
WORDS_OF_A_CARD = 70


class Quote(NamedTuple):
    row: int
    labels: LabelSet
    probability: float
    """The whole model's, for the label of the rule that the row is quoted under."""
    fields: list[Field]


def quota(model: Model) -> int:
    """The most errors, and the most right matches, of one rule. They are most of a page's size."""
    return 3 if len(model) <= _MANY_RULES else 2


class Quoter:
    """Between two classes, ``second_side`` is one of them, which keeps its colour on every row."""

    def __init__(
        self, model: Model, X: Any, truth: Sequence[LabelSet | None], second_side: Label | None
    ) -> None:
        self.model, self.X, self.truth, self.second_side = model, X, truth, second_side
        self._predictor = Predictor(model)
        self._most_points = max((abs(rule.points) for rule in model), default=0)

    def shade(self, points: float, label: Label | None = None) -> str:
        """The classes that colour points. They deepen by the root, since most rules are weak."""
        share = min(abs(points) / (self._most_points or 1), 1)
        is_against = (points < 0) != (label is not None and label == self.second_side)
        return f"{'con' if is_against else 'pro'} weight{math.ceil(_SHADES * math.sqrt(share))}"

    def of_rules(self, scores: RuleTable) -> list[tuple[list[Quote], list[Quote]]]:
        """Each rule's right matches and its errors."""
        lists = [(s.rule, rows) for s in scores for rows in (s.right_examples, s.examples)]
        requests = [Request(row, rule.conditions) for rule, rows in lists for row in rows]
        shown = iter(excerpts(self.model, self.X, requests, _WORDS_OF_A_QUOTE))
        quoted = sorted({request.row for request in requests})
        chances = dict(zip(quoted, self._probabilities(quoted), strict=True))
        quotes = [
            [Quote(k, self.truth[k] or (), chances[k][rule.label], next(shown)) for k in rows]
            for rule, rows in lists
        ]
        return list(zip(quotes[::2], quotes[1::2], strict=True))

    def cards(self, among: Sequence[int], most: int) -> Iterator[dict[str, Any]]:
        """Some of the rows ``among``, evenly spread, each with what its card shows."""
        n = min(most, len(among))
        rows = [among[k * len(among) // n] for k in range(n)]
        chosen, truth = take(self.X, np.array(rows)), [self.truth[row] or () for row in rows]
        explanations = explain(self.model, chosen)
        contests = list(map(self._contest, explanations, truth))
        requests = list(map(_request, range(n), explanations, truth, contests))
        shown = excerpts(self.model, chosen, requests, WORDS_OF_A_CARD)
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
        """The label whose points the marks show, with 1, and any that it is set against, with -1.

        Of single labels, they are the winner and the true label or else the runner-up. Of
        several, it is one that the model got wrong or else the highest.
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
    """In a vote, what met the contest's rules, strongest first. They share each rule's points."""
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
    negations = (c for c in block.rule.conditions if c.negated)
    return [c for c in negations if set(c.opposite().members) & set(block.by)]
