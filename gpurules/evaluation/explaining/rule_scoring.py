"""Scoring every rule of a model in one pass over its matches."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.errors import InputError, require_count
from gpurules.evaluation.applying import Trace
from gpurules.evaluation.explaining.rule_table import RuleScore, RuleTable, score_amounts
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    labels_and_weights,
    require_same_rows,
)
from gpurules.evaluation.metrics.ranking import log_losses
from gpurules.evaluation.metrics.scoring import estimates_of, rules_and_input
from gpurules.prediction.decisions import AnyMatch, Decider, FirstMatch, Vote
from gpurules.prediction.matching import Matches


class Effects(NamedTuple):
    """For each match. With several labels a row, the loss is that of the rule's own label."""

    alone: HostArray
    """Between all the other rules, and all the rules."""
    in_order: HostArray
    """Between the rules above this one, and those with this one."""


def effects(decider: Decider, matches: Matches, has: HostArray) -> Effects:
    """``matches`` go by row and then by rule. ``has[row, class]`` is whether the label is true."""
    match decider:
        case FirstMatch():
            return _first_match(decider, matches, has)
        case Vote(single_label=True):
            return _vote(decider, matches, has)
        case Vote():
            return _vote_by_label(decider, matches, has)
        case AnyMatch():
            return _any_match(decider, matches, has)
    raise NotImplementedError(type(decider).__name__)


def is_first(matches: Matches) -> HostArray:
    """Whether each match is the first of its row."""
    return np.asarray(np.diff(matches.row, prepend=-1) != 0)


def _first_match(decider: FirstMatch, matches: Matches, has: HostArray) -> Effects:
    first, true = is_first(matches), has.argmax(axis=1)[matches.row]
    default = np.full_like(matches.rule, len(decider.rules) - 1)
    following = np.where(np.roll(first, -1), default, np.roll(matches.rule, -1))
    own, by_next, by_default = (
        log_losses(decider.distributions[rule, true]) for rule in (matches.rule, following, default)
    )
    counts = first & has[matches.row, true]  # No rule can give an unseen label.
    return Effects(counts * (by_next - own), counts * (by_default - own))


def _vote(vote: Vote, matches: Matches, has: HostArray) -> Effects:
    true = has.argmax(axis=1)

    def loss(totals: HostArray, rows: HostArray) -> HostArray:
        probabilities = vote.probabilities_of(np, totals)[np.arange(len(rows)), true[rows]]
        return log_losses(probabilities * has[rows, true[rows]])  # 0 for an unseen label

    every_row = np.arange(matches.n_rows)
    final = vote.totals(matches) - vote.offsets
    so_far = np.tile(vote.start - vote.offsets, (matches.n_rows, 1))
    final_loss, loss_so_far = loss(final, every_row), loss(so_far, every_row)
    alone, in_order = np.zeros((2, len(matches.row)))
    for at in _in_turn(matches.row):
        rows, rule = matches.row[at], matches.rule[at]
        label, points = vote.labels[rule], vote.points[rule]
        without = final[rows]
        without[np.arange(len(rows)), label] -= points
        alone[at] = loss(without, rows) - final_loss[rows]
        so_far[rows, label] += points
        now = loss(so_far[rows], rows)
        in_order[at], loss_so_far[rows] = loss_so_far[rows] - now, now
    return Effects(alone, in_order)


def _vote_by_label(vote: Vote, matches: Matches, has: HostArray) -> Effects:
    cell, points = vote.cells(matches), vote.points[matches.rule]
    totals, so_far = np.tile(vote.start - vote.offsets, matches.n_rows), np.empty_like(points)
    for at in _in_turn(cell):
        totals[cell[at]] += points[at]
        so_far[at] = totals[cell[at]]

    def saved(total: HostArray) -> HostArray:
        without, own = (vote.probabilities_of(np, t) for t in (total - points, total))
        return _saved(without, own, has.ravel()[cell])

    return Effects(saved(totals[cell]), saved(so_far))


def _any_match(decider: AnyMatch, matches: Matches, has: HostArray) -> Effects:
    """A label has the highest probability that its default or a matching rule gives it."""
    cell, own = decider.cells(matches), decider.if_matched[matches.rule]
    best = np.tile(decider.otherwise, matches.n_rows)
    second, before = best.copy(), np.empty_like(own)
    for at in _in_turn(cell):
        before[at] = best[cell[at]]
        second[cell[at]] = np.maximum(second[cell[at]], np.minimum(before[at], own[at]))
        best[cell[at]] = np.maximum(before[at], own[at])
    without, true = np.where(own < best[cell], best[cell], second[cell]), has.ravel()[cell]
    return Effects(_saved(without, best[cell], true), _saved(before, np.maximum(before, own), true))


def _saved(before: HostArray, after: HostArray, happened: HostArray) -> HostArray:
    return np.asarray(log_losses(before, happened) - log_losses(after, happened))


def _in_turn(groups: HostArray) -> Iterator[HostArray]:
    """The positions of every group's first member, then of every group's second, and so on."""
    order = np.argsort(groups, stable=True)
    at = np.flatnonzero(np.diff(groups[order], prepend=-1))
    ends = np.append(at[1:], len(order))
    while len(at):
        yield order[at]
        goes_on = at + 1 < ends
        at, ends = at[goes_on] + 1, ends[goes_on]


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
