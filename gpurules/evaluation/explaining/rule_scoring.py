"""Scoring every rule of a model in one pass over its matches."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.errors import InputError, require_count
from gpurules.evaluation.explaining.amount_table import score_amounts
from gpurules.evaluation.explaining.effects import effects, is_first
from gpurules.evaluation.explaining.rule_table import RuleScore, RuleTable
from gpurules.evaluation.explaining.trace import Trace
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    labels_and_weights,
    require_same_rows,
)
from gpurules.evaluation.metrics.ranking import log_losses
from gpurules.evaluation.metrics.scoring import estimates_of, rules_and_input
from gpurules.prediction.matching import Matches


def score_rules(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, examples: int = 3
) -> RuleTable | Any:
    """Each rule's coverage, precision, contribution, and ``examples`` wrong and right matches.

    ``model`` is a ``RuleSet`` or a fitted estimator. Rows without a label are left out.
    A regression model gets an `AmountTable`, whose examples are the rows that it misses by most.
    """
    require_count("examples", examples, 0)
    rules, X = rules_and_input(model, X)
    if not rules.policy.has_classes:
        return score_amounts(Trace(rules, X), estimates_of(rules, X, y, sample_weight), examples)
    truth, weights = labels_and_weights(rules, y, sample_weight)
    trace = Trace(rules, X)
    require_same_rows(trace.n_rows, len(truth))
    if not weights.any():
        raise InputError(NOTHING_TO_SCORE)
    sums = _RuleSums(trace, [true or () for true in truth], weights, examples)
    for start, matches in trace.blocks():
        sums.add(start, matches)
    return sums.table()


class _RuleSums:
    """Row weights, and weighted log-losses, summed by rule."""

    def __init__(
        self, trace: Trace, truth: Sequence[LabelSet], weights: HostArray, examples: int
    ) -> None:
        self.trace, self.truth, self.weights, self.most_examples = trace, truth, weights, examples
        model = trace.rule_set
        self.has_default = model.policy.is_ordered
        self.rules = model.rules + model.defaults * self.has_default
        self.against = np.array([rule.points < 0 for rule in self.rules], bool)
        self.n_labels = np.array(list(map(len, truth)))
        self.matched, self.covered, self.errors = np.zeros((3, len(self.rules)))
        self.alone, self.in_order = np.zeros((2, len(self.rules)))
        self.hits = self.given = self.loss = 0.0
        self.multi_label = model.label_form != "single"
        counted = (labels for labels, weight in zip(truth, weights, strict=True) if weight)
        self.n_classes = len(set(model.classes).union(*counted))
        """With the labels that the model has never seen."""
        self.is_right = np.zeros(len(truth), bool)
        self.is_answered = np.ones(len(truth), bool)
        self.examples = np.zeros(0, np.int64)
        """Sorted keys into ``[rules, whether it errs, whether the model does otherwise, rows]``."""

    def add(self, start: int, matches: Matches) -> None:
        rows = slice(start, start + matches.n_rows)
        weights, has, given = self.weights[rows], self._has(rows), self.trace.given(matches)
        hits, n_given = (has * given).sum(axis=1), given.sum(axis=1)
        if not self.multi_label:
            self.is_answered[rows] = n_given > 0
            n_given = np.ones_like(n_given)  # An abstention, too, counts against the accuracy.
        self.hits += weights @ hits
        self.given += weights @ n_given
        self.loss += weights @ self._losses(matches, has, self.n_labels[rows])
        self.is_right[rows] = (hits == n_given) & (hits == self.n_labels[rows])

        rule, row, weight = matches.rule, matches.row, weights[matches.row]
        alone, in_order = effects(self.trace.decider, matches, has)
        effective = is_first(matches) if self.has_default else slice(None)
        self.matched += self._by_rule(rule, weight)
        self.alone += self._by_rule(rule, weight * alone)
        self.in_order += self._by_rule(rule, weight * in_order)
        self._cover(start, rule[effective], row[effective], has)
        if self.has_default:
            rest = np.flatnonzero(np.bincount(row, minlength=matches.n_rows) == 0)
            self._cover(start, np.full(len(rest), len(self.rules) - 1), rest, has)
            self.matched[-1] += weights.sum()

    def table(self) -> RuleTable:
        model = self.trace.rule_set
        cells = self.weights.sum() * (self.n_classes if self.multi_label else 1)
        contributions = (self.alone / cells).tolist()
        contributions[len(model) :] = [None] * self.has_default
        from_later_rules = np.cumsum(np.append(0, self.in_order[: len(model)][::-1]))[::-1]
        curve = tuple((np.maximum(self.loss + from_later_rules, 0) / cells).tolist())
        labels = self.given + self.weights @ self.n_labels
        counts = (weights.tolist() for weights in (self.matched, self.covered, self.errors))
        examples = self._examples()
        listed = examples[1::2], examples[::2]
        columns = (itertools.count(1), self.rules, *counts, contributions, *listed)
        accuracy = "accuracy" if model.abstain is None else "accuracy with abstentions as misses"
        return RuleTable(
            measure="micro F1" if self.multi_label else accuracy,
            score=float(2 * self.hits / labels) if labels else 0.0,  # Both are this ratio.
            log_loss=curve[-1],
            rules=tuple(map(RuleScore, *columns)),
            curve=curve,
            right=tuple(np.flatnonzero(self.is_right & (self.weights > 0)).tolist()),
            wrong=tuple(
                np.flatnonzero(~self.is_right & self.is_answered & (self.weights > 0)).tolist()
            ),
        )

    def _losses(self, matches: Matches, has: HostArray, n_labels: HostArray) -> HostArray:
        """Of each row, summed over the labels. One that the model never saw has probability 0."""
        probabilities = self.trace.decider.probabilities(matches)
        if not self.multi_label:
            return log_losses((probabilities * has).sum(axis=1))
        unseen = (n_labels - has.sum(axis=1)) * log_losses(np.zeros(1))
        return np.asarray(log_losses(probabilities, has).sum(axis=1) + unseen)

    def _has(self, rows: slice) -> HostArray:
        column_of = self.trace.decider.column_of
        has = np.zeros((rows.stop - rows.start, len(column_of)), bool)
        for row, labels in enumerate(self.truth[rows]):
            for label in labels:
                if label in column_of:
                    has[row, column_of[label]] = True
        return has

    def _cover(self, start: int, rule: HostArray, row: HostArray, has: HostArray) -> None:
        weight = self.weights[start + row]
        is_error = has[row, self.trace.decider.labels[rule]] == self.against[rule]
        self.covered += self._by_rule(rule, weight)
        self.errors += self._by_rule(rule, weight * is_error)
        row, n_rows = start + row, len(self.truth)
        keys = (4 * rule + 2 * is_error + (self.is_right[row] == is_error)) * n_rows + row
        keys = np.sort(np.concatenate([self.examples, keys[weight > 0]]))
        rank = np.arange(len(keys)) - self._example_offsets(keys)[keys // (2 * n_rows)]
        self.examples = keys[rank < self.most_examples]

    def _example_offsets(self, keys: HostArray) -> HostArray:
        return np.searchsorted(keys, np.arange(2 * len(self.rules) + 1) * 2 * len(self.truth))

    def _examples(self) -> list[tuple[int, ...]]:
        """For each rule, its right matches and then its errors."""
        rows = (self.examples % len(self.truth)).tolist()
        offsets = self._example_offsets(self.examples).tolist()
        return [tuple(rows[a:b]) for a, b in itertools.pairwise(offsets)]

    def _by_rule(self, rule: HostArray, weights: HostArray) -> HostArray:
        return np.bincount(rule, weights, len(self.rules))
