"""Why a row got its prediction."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends import bits
from gpurules.backends.device import HOST
from gpurules.evaluation.explaining.trace import Trace
from gpurules.evaluation.metrics.scoring import rules_and_input
from gpurules.prediction.decisions import Vote
from gpurules.rules import Condition, Model, Rule
from gpurules.rules.conditions import Op
from gpurules.rules.rule import Label

_NEGATIONS = ("absent", "!=")
_OPPOSITES: dict[Op, Op] = {"absent": "present", "present": "absent", "!=": "==", "==": "!="}


class Match(NamedTuple):
    number: int
    """From 1: the rule's line among the printed rules."""
    rule: Rule
    decided: bool
    """It came first, gave its label or, in a vote, spoke for the outcome."""
    is_default: bool = False


class Block(NamedTuple):
    """A rule that would have matched but for its negations."""

    number: int
    rule: Rule
    by: tuple[Condition, ...]
    """What the row has and the rule forbids: ``honda`` for ``NOT honda``."""


@dataclass(frozen=True)
class Explanation:
    """One row's prediction, and the rules behind it."""

    prediction: Label | list[Label]
    """A list for a multi-label model."""
    matched: tuple[Match, ...]
    """In the rules' order. The ``OTHERWISE`` of a first-match model is here if it decided."""
    blocked: tuple[Block, ...]
    totals: Mapping[Label, int]
    """The points of each label, highest first. Empty unless the rules vote."""
    start: Mapping[Label, int]
    """The part of ``totals`` that every row begins with."""

    @property
    def labels(self) -> list[Label]:
        """The prediction as a list, for a single-label model too."""
        return self.prediction if isinstance(self.prediction, list) else [self.prediction]

    @property
    def words(self) -> list[str]:
        """The terms, or columns of a matrix, that the matching rules found in the row."""
        met = (c for match in self.matched for c in match.rule.conditions)
        return list(dict.fromkeys(c.feature for c in met if c.op == "present"))

    def to_dict(self) -> dict[str, Any]:
        """Plain data for ``json.dumps``."""
        return {
            "prediction": self.prediction,
            "totals": [
                {"label": label, "start": self.start[label], "points": points}
                for label, points in self.totals.items()
            ],
            "matched": [rule_dict(m.number, m.rule) | {"decided": m.decided} for m in self.matched],
            "words": self.words,
            "blocked": [
                rule_dict(n, rule) | {"by": list(map(str, by))} for n, rule, by in self.blocked
            ],
        }

    def __str__(self) -> str:
        from gpurules.evaluation.explaining.narration import (
            narrate,  # Late: that module reads this class.
        )

        return narrate(self)


def explain(rule_set: Any, X: Any) -> list[Explanation]:
    """An explanation for each row of ``X``, by a ``RuleSet`` or a fitted estimator."""
    rules, X = rules_and_input(rule_set, X)
    negations = (c for rule in rules for c in rule.conditions if c.op in _NEGATIONS)
    trace = Trace(rules, X, extra=map(opposite, negations))
    blocked = _blocked(trace)
    start = {rule.label: rule.points for rule in rules.defaults if rules.decision == "vote"}
    explanations = []
    for row, (labels, indices, totals) in enumerate(_outcomes(trace)):
        prediction = labels[0] if rules.label_form == "single" else labels
        matched = _matched(rules, indices, labels, totals)
        explanations.append(Explanation(prediction, matched, tuple(blocked[row]), totals, start))
    return explanations


def rule_dict(number: int, rule: Rule) -> dict[str, Any]:
    conditions = list(map(str, rule.conditions))
    return {"number": number, "conditions": conditions, "label": rule.label, "points": rule.points}


def _outcomes(trace: Trace) -> Iterator[tuple[list[Label], list[int], dict[Label, int]]]:
    """Each row's predicted labels, matching rules and points."""
    classes, decider = trace.rule_set.classes, trace.decider
    for _, matches in trace.blocks():
        votes = isinstance(decider, Vote) and decider.totals(matches).tolist()
        offsets = np.searchsorted(matches.row, np.arange(matches.n_rows + 1))
        for row, given in enumerate(trace.given(matches).tolist()):
            totals = zip(classes, votes[row], strict=True) if votes else ()
            yield (
                list(itertools.compress(classes, given)),
                matches.rule[offsets[row] : offsets[row + 1]].tolist(),
                dict(sorted(totals, key=lambda total: -total[1])),
            )


def _matched(
    rules: Model, indices: Sequence[int], labels: list[Label], totals: Mapping[Label, int]
) -> tuple[Match, ...]:
    if rules.decision == "first" and not indices:
        return (Match(len(rules) + 1, rules.defaults[0], decided=True, is_default=True),)
    # Among single labels, only the runner-up's losses widen the winner's lead.
    losers = list(totals)[1:2] if rules.label_form == "single" else totals.keys() - labels

    def decided(index: int, rule: Rule) -> bool:
        if rules.decision == "vote":
            return rule.points != 0 and rule.label in (labels if rule.points > 0 else losers)
        return rules.decision == "any" or index == indices[0]

    return tuple(Match(i + 1, rules[i], decided(i, rules[i])) for i in indices)


def _blocked(trace: Trace) -> Mapping[int, list[Block]]:
    """The blocked rules of each row. A missing value fails a negation too, but blocks nothing."""
    blocked = defaultdict(list)
    for number, rule in enumerate(trace.rule_set, 1):
        negations = [c for c in dict.fromkeys(rule.conditions) if c.op in _NEGATIONS]
        if not negations:
            continue
        opposites = list(map(opposite, negations))
        against = trace.masks(opposites)
        others = trace.masks([c for c in rule.conditions if c.op not in _NEGATIONS])
        against &= np.bitwise_and.reduce([*others, *(trace.masks(negations) | against)])
        if not against.any():
            continue
        by_row = defaultdict(list)
        which, rows = bits.members(HOST, against)
        for k, row in zip(which.tolist(), rows.tolist(), strict=True):
            by_row[row].append(opposites[k])
        for row, by in by_row.items():
            blocked[row].append(Block(number, rule, tuple(by)))
    return blocked


def opposite(condition: Condition) -> Condition:
    return replace(condition, op=_OPPOSITES[condition.op])
