"""`score_rules`: each rule's coverage and errors, and its effect on the model's loss."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.errors import InputError, require_count
from gpurules.evaluation.applying import Trace, is_first, rules_and_input
from gpurules.evaluation.explaining.rule_table import AmountScore, AmountTable, RuleScore, RuleTable
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    label_matrix,
    labels_and_weights,
    require_same_rows,
)
from gpurules.evaluation.metrics.ranking import log_losses
from gpurules.evaluation.metrics.regression import (
    Estimates,
    estimates_of,
    mean,
    root_mean_square,
    summarise_estimates,
)
from gpurules.prediction.decisions import AnyMatch, Decider, FirstMatch, Vote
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


def score_amounts(trace: Trace, estimates: Estimates, n_examples: int) -> AmountTable:
    """Score each rule of a regression model."""
    summary = summarise_estimates([estimates])
    residuals, weights = estimates.residuals, estimates.weights
    error, worst_first = summary.root_mean_squared_error, estimates.worst_first()
    unexplained = estimates.actual - (trace.model.defaults[0].amount or 0)
    scores, curve = [], [root_mean_square(unexplained, weights)]
    for number, rule in enumerate(trace.model, start=1):
        is_met = trace.holds(rule.conditions, estimates.rows)
        met, added = np.flatnonzero(is_met), is_met * (rule.amount or 0)
        unexplained = unexplained - added
        curve.append(root_mean_square(unexplained, weights))
        worst = worst_first[is_met[worst_first]][:n_examples]
        score = AmountScore(
            number=number,
            rule=rule,
            covered=float(weights[met].sum()),
            mean_target=mean(estimates.actual[met], weights[met]) if len(met) else None,
            mean_residual=mean(residuals[met], weights[met]) if len(met) else None,
            contribution=root_mean_square(residuals + added, weights) - error,
            examples=tuple(estimates.rows[worst].tolist()),
        )
        scores.append(score)
    return AmountTable(summary.r2, error, tuple(scores), tuple(curve), estimates.digits)


class _RuleSums:
    """Sums a classifier's row weights and log-losses by rule, one block of rows at a time."""

    def __init__(
        self, trace: Trace, truth: Sequence[LabelSet], weights: HostArray, examples: int
    ) -> None:
        self.trace, self.truth, self.weights, self.most_examples = trace, truth, weights, examples
        model = trace.model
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
        """This count includes the labels that the model has never seen."""
        self.is_right = np.zeros(len(truth), bool)
        self.is_answered = np.ones(len(truth), bool)
        self.examples = np.zeros(0, np.int64)
        """The example rows so far, as sorted integer keys.

        A key packs the rule, whether the rule errs, whether the whole model's verdict differs from
        the rule's, and the row. So the clearest cases of each rule and verdict sort first.
        """

    def add(self, start: int, matches: Matches) -> None:
        """Add a block of rows, of which the first is row ``start`` of the data."""
        rows = slice(start, start + matches.n_rows)
        weights, given = self.weights[rows], self.trace.given(matches)
        has = label_matrix(self.truth[rows], self.trace.model.classes)
        hits, n_given = (has * given).sum(axis=1), given.sum(axis=1)
        if not self.multi_label:
            self.is_answered[rows] = n_given > 0
            n_given = np.ones_like(n_given)  # An abstention, too, counts against the accuracy.
        self.hits += weights @ hits
        self.given += weights @ n_given
        self.loss += weights @ self._losses(matches, has, self.n_labels[rows])
        self.is_right[rows] = (hits == n_given) & (hits == self.n_labels[rows])

        rule, row, weight = matches.rule, matches.row, weights[matches.row]
        alone, in_order = _effects(self.trace.decider, matches, has)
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
        model = self.trace.model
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
            # With one label per row, micro F1 equals the accuracy, so one formula gives both.
            score=float(2 * self.hits / labels) if labels else 0.0,
            log_loss=curve[-1],
            rules=tuple(map(RuleScore, *columns)),
            curve=curve,
            right=tuple(np.flatnonzero(self.is_right & (self.weights > 0)).tolist()),
            wrong=tuple(
                np.flatnonzero(~self.is_right & self.is_answered & (self.weights > 0)).tolist()
            ),
        )

    def _losses(self, matches: Matches, has: HostArray, n_labels: HostArray) -> HostArray:
        """Each row's log-loss over all labels. One that the model never saw has probability 0."""
        probabilities = self.trace.decider.probabilities(matches)
        if not self.multi_label:
            return log_losses((probabilities * has).sum(axis=1))
        unseen = (n_labels - has.sum(axis=1)) * log_losses(np.zeros(1))
        return np.asarray(log_losses(probabilities, has).sum(axis=1) + unseen)

    def _cover(self, start: int, rule: HostArray, row: HostArray, has: HostArray) -> None:
        """Count the rows that each rule covers and its errors, and keep the best examples."""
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
        """List two tuples of rows for each rule: its right matches, and then its errors."""
        rows = (self.examples % len(self.truth)).tolist()
        offsets = self._example_offsets(self.examples).tolist()
        return [tuple(rows[a:b]) for a, b in itertools.pairwise(offsets)]

    def _by_rule(self, rule: HostArray, weights: HostArray) -> HostArray:
        return np.bincount(rule, weights, len(self.rules))


class _Effects(NamedTuple):
    """By how much each match of a rule on a row lowers that row's log-loss.

    With several labels per row, only the loss of the rule's label is counted.
    """

    alone: HostArray
    """The loss without this rule, less the loss with all the rules."""
    in_order: HostArray
    """The loss with only the rules above this one, less the loss once it is added to them."""


def _effects(decider: Decider, matches: Matches, has: HostArray) -> _Effects:
    """``matches`` are sorted by row and then by rule. ``has`` is the true `label_matrix`."""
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


def _first_match(decider: FirstMatch, matches: Matches, has: HostArray) -> _Effects:
    """Only a row's first match has an effect. Without it, the next match or the default decides."""
    first, true = is_first(matches), has.argmax(axis=1)[matches.row]
    default = np.full_like(matches.rule, len(decider.rules) - 1)
    following = np.where(np.roll(first, -1), default, np.roll(matches.rule, -1))
    by_rule, by_next, by_default = (
        log_losses(decider.distributions[rule, true]) for rule in (matches.rule, following, default)
    )
    counts = first & has[matches.row, true]  # No rule can give an unseen label.
    return _Effects(counts * (by_next - by_rule), counts * (by_default - by_rule))


def _vote(vote: Vote, matches: Matches, has: HostArray) -> _Effects:
    """The labels compete through a softmax, so a match changes the loss of the whole row."""
    true = has.argmax(axis=1)

    def loss(totals: HostArray, rows: HostArray) -> HostArray:
        probabilities = vote.probabilities_of(np, totals)[np.arange(len(rows)), true[rows]]
        # A label that the model never saw has no column, and so gets the probability 0.
        return log_losses(probabilities * has[rows, true[rows]])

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
    return _Effects(alone, in_order)


def _vote_by_label(vote: Vote, matches: Matches, has: HostArray) -> _Effects:
    """Each label has a separate total, so a match changes only the loss of its label."""
    cell, points = vote.cells(matches), vote.points[matches.rule]
    totals, so_far = np.tile(vote.start - vote.offsets, matches.n_rows), np.empty_like(points)
    for at in _in_turn(cell):
        totals[cell[at]] += points[at]
        so_far[at] = totals[cell[at]]

    def saved(total: HostArray) -> HostArray:
        without, with_rule = (vote.probabilities_of(np, t) for t in (total - points, total))
        return _loss_saved(without, with_rule, has.ravel()[cell])

    return _Effects(saved(totals[cell]), saved(so_far))


def _any_match(decider: AnyMatch, matches: Matches, has: HostArray) -> _Effects:
    """A label has the highest probability that its default or a matching rule gives it."""
    cell, offered = decider.cells(matches), decider.if_matched[matches.rule]
    best = np.tile(decider.otherwise, matches.n_rows)
    second, before = best.copy(), np.empty_like(offered)
    for at in _in_turn(cell):
        before[at] = best[cell[at]]
        second[cell[at]] = np.maximum(second[cell[at]], np.minimum(before[at], offered[at]))
        best[cell[at]] = np.maximum(before[at], offered[at])
    without, true = np.where(offered < best[cell], best[cell], second[cell]), has.ravel()[cell]
    return _Effects(
        _loss_saved(without, best[cell], true),
        _loss_saved(before, np.maximum(before, offered), true),
    )


def _loss_saved(before: HostArray, after: HostArray, happened: HostArray) -> HostArray:
    return np.asarray(log_losses(before, happened) - log_losses(after, happened))


def _in_turn(groups: HostArray) -> Iterator[HostArray]:
    """Yield the positions of every group's first member, then of every second member, and so on.

    No group occurs twice in one step, so a step can update all its groups by one array assignment.
    """
    order = np.argsort(groups, stable=True)
    at = np.flatnonzero(np.diff(groups[order], prepend=-1))
    ends = np.append(at[1:], len(order))
    while len(at):
        yield order[at]
        goes_on = at + 1 < ends
        at, ends = at[goes_on] + 1, ends[goes_on]
