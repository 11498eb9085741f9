"""The rows on which two models differ, and the change of rules that is behind each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.labels.weights import row_weights
from gpurules.evaluation.applying import Trace
from gpurules.evaluation.diffing.difference import NumberPredictions
from gpurules.evaluation.diffing.pairing import Alignment, Entry
from gpurules.evaluation.explaining.rule_scoring import is_first
from gpurules.evaluation.metrics.labels import LabelSet, label_sets, require_same_rows
from gpurules.evaluation.metrics.regression import Estimates, predicted_numbers, summarise_estimates
from gpurules.prediction.census import Census
from gpurules.prediction.decisions import Vote
from gpurules.prediction.matching import Matches
from gpurules.prediction.predictor import Predictor
from gpurules.rules import Model
from gpurules.rules.rule import Label

NO_CAUSE = -1
_LAST_RESORT = 1e-6
"""Beside plain rules, a default counts only where no rule does."""


class Side:
    """One model on the rows. ``classes`` are its own, as the new model spells them."""

    def __init__(self, model: Model, X: Any, classes: Sequence[Label]) -> None:
        self.model, self.classes = model, classes
        self.trace = Trace(model, X)
        predictor = Predictor(model)
        census = Census(predictor.expected)
        answers = predictor.predict(X, census)
        census.warn(stacklevel=5)
        spelling = dict(zip(model.classes, classes, strict=True))
        given = label_sets(answers, model.classes, model.label_form)
        spelled = {labels: tuple(spelling.get(k, k) for k in labels or ()) for labels in set(given)}
        self.labels: list[LabelSet] = [spelled[labels] for labels in given]

    @cached_property
    def answers(self) -> list[frozenset[Label]]:
        """Each row's labels, of which a row has none where a vote abstains."""
        known = {
            labels: frozenset(labels).intersection(self.classes) for labels in set(self.labels)
        }
        return [known[labels] for labels in self.labels]

    @property
    def abstentions(self) -> int:
        return 0 if self.model.abstain is None else self.labels.count((self.model.abstain,))

    def blocks(self, rows: HostArray) -> Iterator[Matches]:
        """The matches of these rows alone, which are in order. Each block numbers them from 0."""
        for start, matches in self.trace.blocks():
            here = rows[slice(*np.searchsorted(rows, [start, start + matches.n_rows]))] - start
            kept = np.isin(matches.row, here)
            row = np.searchsorted(here, matches.row[kept])
            yield Matches(matches.device, len(here), matches.rule[kept], row)


class _Support(NamedTuple):
    """Two sparse ``[rows, pairs]``."""

    push: Any
    """The points that the rule gives the row's new labels, less those for its old ones."""
    matched: Any


def causes(alignment: Alignment, old: Side, new: Side, rows: HostArray) -> HostArray:
    """For each of the rows that changed, the pair of rules that did most to change it."""
    pairs, direction = alignment.pairs, _direction(alignment.classes, old, new, rows)
    before = _support(old, [pair.old for pair in pairs], alignment.classes, rows, direction)
    after = _support(new, [pair.new for pair in pairs], alignment.classes, rows, direction)
    push = after.push - before.push
    is_changed = np.array([pair.kind not in ("unchanged", "commented") for pair in pairs])
    if not alignment.both_vote:
        # A plain rule may come to decide only because another is gone, which is then the cause.
        newly = abs(after.matched - before.matched)
        push = push + push.multiply(is_changed) + 2 * push.multiply(newly)
        push = push.multiply([_LAST_RESORT if pair.latest.is_default else 1 for pair in pairs])
    push = sparse.coo_array(push)
    row, pair, amount = (array[push.data > 1e-9] for array in (push.row, push.col, push.data))
    order = np.lexsort((pair, -amount, row))
    strongest = order[np.diff(row[order], prepend=-1) != 0]
    found = np.full(len(rows), NO_CAUSE)
    found[row[strongest]] = np.where(is_changed[pair[strongest]], pair[strongest], NO_CAUSE)
    found[_only_by_leads(old, new, rows)] = NO_CAUSE
    return found


def _only_by_leads(old: Side, new: Side, rows: HostArray) -> HostArray:
    """Whether each row would have kept its label if the new vote abstained as the old one did."""
    abstain, leads = old.model.abstain, old.model.leads
    both_vote = old.model.policy.votes and new.model.policy.votes
    if not both_vote or (abstain, leads) == (new.model.abstain, new.model.leads):
        return np.zeros(len(rows), bool)
    hybrid = replace(new.model, abstain=abstain, leads=leads)
    answers, choices = hybrid.answers, map(Vote(hybrid).choice, new.blocks(rows))
    pairs = zip(np.concatenate(list(choices)).tolist(), rows.tolist(), strict=True)
    return np.array([(answers[choice],) == old.labels[row] for choice, row in pairs], bool)


def _direction(classes: Sequence[Label], old: Side, new: Side, rows: HostArray) -> HostArray:
    """``[rows, classes]``: 1 for a label that the row has gained, and -1 for one that it lost."""
    column_of = {label: column for column, label in enumerate(classes)}
    direction = np.zeros((len(rows), len(classes)), np.int8)
    for side, sign in ((old, -1), (new, 1)):
        for k, row in enumerate(rows.tolist()):
            direction[k, [column_of[label] for label in side.answers[row]]] += sign
    for side, sign in ((old, -1), (new, 1)):
        if side.model.label_form == "single":
            # A vote abstains because another label is too close, so that one stands in.
            silent = np.flatnonzero([not side.answers[row] for row in rows.tolist()])
            columns = np.array([column_of[label] for label in side.classes])
            chances = map(side.trace.decider.probabilities, side.blocks(rows[silent]))
            rivals = np.concatenate(list(chances)) - abs(direction[silent][:, columns])
            direction[silent, columns[rivals.argmax(axis=1)]] += sign
    return direction


def _support(
    side: Side,
    entries: Sequence[Entry | None],
    classes: Sequence[Label],
    rows: HostArray,
    direction: HostArray,
) -> _Support:
    model, column_of = side.model, {label: column for column, label in enumerate(classes)}
    n_rules, n_all = len(model), len(model) + len(model.defaults)
    pair_of, columns = np.zeros((2, n_all), np.int64)
    points, leading = np.zeros(n_all), np.zeros(n_all, bool)
    for k, entry in enumerate(entries):
        if entry is not None:
            first = entry.indices[0]
            pair_of[first], columns[first], points[first] = k, column_of[entry.label], entry.points
            leading[first] = True
    defaults = n_rules + np.flatnonzero(leading[n_rules:])
    parts, start = [], 0
    for block in side.blocks(rows):
        every_row = np.arange(block.n_rows)
        rule = np.append(block.rule, np.tile(defaults, block.n_rows))
        row = np.append(block.row, np.repeat(every_row, len(defaults)))
        decides = np.ones(len(rule), bool)
        if model.policy.is_ordered:
            decides = np.append(is_first(block), ~np.isin(every_row, block.row))
        parts.append(np.stack([rule, start + row, decides])[:, leading[rule]])
        start += block.n_rows
    rule, row, decides = np.concatenate(parts, axis=1)
    push = decides * points[rule] * direction[row, columns[rule]]
    at, shape = (row, pair_of[rule]), (len(rows), len(entries))
    return _Support(*(sparse.csr_array((v, at), shape) for v in (push, np.ones(len(push)))))


def mistakes(side: Side, truth: Sequence[LabelSet | None], rows: HostArray) -> HostArray:
    """Each row's labels that are wrongly given or withheld. To abstain is half an error."""
    pairs = ((side.answers[row], truth[row]) for row in rows.tolist())
    return np.array([0 if true is None else len(given ^ set(true)) for given, true in pairs], int)


def score(side: Side, truth: Sequence[LabelSet | None], weights: HostArray | None) -> float:
    """The accuracy or, for a multi-label model, micro F1: both are this ratio."""
    hits = labels = 0.0
    outcomes = defaultdict[tuple[LabelSet, LabelSet | None], float](float)
    for outcome, weight in zip(
        zip(side.labels, truth, strict=True), row_weights(weights, len(truth)).tolist(), strict=True
    ):
        outcomes[outcome] += weight
    for (given, true), n_rows in outcomes.items():
        if true is not None:
            hits += n_rows * sum(label in true for label in given)
            labels += n_rows * (len(given) + len(true))
    return 2 * hits / (labels or 1)


def score_of_answers(
    side: Side, truth: Sequence[LabelSet | None], weights: HostArray | None
) -> float:
    """The score on the rows where the model does not abstain."""
    silence = (side.model.abstain,)
    pairs = zip(side.labels, truth, strict=True)
    return score(side, [None if given == silence else true for given, true in pairs], weights)


def number_predictions(
    alignment: Alignment, inputs: tuple[Any, Any], y: Any, weights: HostArray | None
) -> tuple[NumberPredictions, list[dict[str, Any]]]:
    """With the counts of the rows that each pair of rules is behind."""
    models = alignment.old, alignment.new
    before, after = map(predicted_numbers, models, inputs)
    require_same_rows(len(before), len(after))
    change = after - before
    cause = _causes(alignment, inputs, np.sign(change))
    gain, scores, p_value = np.zeros(len(change)), None, None
    if y is not None:
        old, new = (
            Estimates.of(model, p, y, weights)
            for model, p in zip(models, (before, after), strict=True)
        )
        old_error, new_error = (
            summarise_estimates([e]).root_mean_squared_error for e in (old, new)
        )
        gain[new.rows] = np.abs(old.residuals) - np.abs(new.residuals)
        scores, p_value = (old_error, new_error), _paired_test(old.residuals, new.residuals)

    def counts(among: HostArray) -> dict[str, Any]:
        judged = {} if y is None else {"better": gain > 0, "worse": gain < 0}
        masks = {"rows": among} | {name: mask & among for name, mask in judged.items()}
        return {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}

    overall = counts(change != 0)
    predictions = NumberPredictions(
        n_rows=len(change),
        changed=tuple(np.flatnonzero(change).tolist()),
        transitions=(),
        abstentions=(0, 0),
        unexplained=int(np.count_nonzero((cause == NO_CAUSE) & (change != 0))),
        better=overall.get("better"),
        worse=overall.get("worse"),
        measure="root mean squared error",
        scores=scores,
        mean_change=float(change.sum() / max(len(change), 1)),
        mean_absolute_change=float(np.abs(change).sum() / max(len(change), 1)),
        largest_change=float(max(change.min(initial=0), change.max(initial=0), key=abs)),
        t_test=p_value,
    )
    return predictions, [counts(cause == k) for k in range(len(alignment.pairs))]


def _causes(alignment: Alignment, inputs: tuple[Any, Any], direction: HostArray) -> HostArray:
    """For each row, the changed pair of rules that moved it furthest in its ``direction``."""
    old, new = map(Trace, (alignment.old, alignment.new), inputs)
    cause, furthest = np.full(len(direction), NO_CAUSE), np.zeros(len(direction))
    for k, pair in enumerate(alignment.pairs):
        if pair.kind not in ("unchanged", "commented"):
            push = (_added(new, pair.new) - _added(old, pair.old)) * direction
            cause[push > furthest] = k
            furthest = np.maximum(furthest, push)
    return cause


def _added(trace: Trace, entry: Entry | None) -> HostArray:
    return trace.sum(
        [(entry.rule.conditions, entry.points)] if entry else [], np.arange(trace.n_rows)
    )


def _paired_test(old: HostArray, new: HostArray) -> float | None:
    """The p-value of a paired t-test on the squares of two models' residuals."""
    from scipy.special import stdtr

    largest = max(np.abs(old).max(), np.abs(new).max()) or 1
    gaps = np.square(old / largest) - np.square(new / largest)
    if len(gaps) < 2 or not gaps.any():
        return None
    standard_error = gaps.std(ddof=1) / np.sqrt(len(gaps))
    t = abs(gaps.mean()) / standard_error if standard_error else np.inf
    return 2 * float(stdtr(len(gaps) - 1, -t))
