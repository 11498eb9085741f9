"""The rows on which two models differ, and the changed rule that is behind each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.labels.weights import row_weights
from gpurules.errors import InputError
from gpurules.evaluation.applying import Trace, choices_and_probabilities, is_first, predictor_of
from gpurules.evaluation.diffing.difference import NumberPredictions, Predictions, Transition
from gpurules.evaluation.diffing.pairing import Alignment, Entry
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    label_sets,
    require_same_rows,
)
from gpurules.evaluation.metrics.regression import Estimates, summarise_estimates
from gpurules.prediction.census import Census
from gpurules.prediction.decisions import Vote
from gpurules.prediction.matching import Matches
from gpurules.rules import Model
from gpurules.rules.rule import Label

NO_CAUSE = -1
"""This stands for a pair's index where rounding or a setting changed the row, and no rule."""
_LAST_RESORT = 1e-6
"""Unless both models vote, a default's push is scaled by this, so that any rule outweighs it."""
_Moves = dict[tuple[Label | None, Label | None], list[int]]


class _Side:
    """One classifier's predictions. ``classes`` are its classes, as the new model spells them."""

    def __init__(self, model: Model, X: Any, classes: Sequence[Label]) -> None:
        self.model, self.classes = model, classes
        self.trace = Trace(model, X)
        predictor = predictor_of(model)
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
        """Yield the matches of these sorted rows alone. Each block numbers its rows from 0."""
        for start, matches in self.trace.blocks():
            here = rows[slice(*np.searchsorted(rows, [start, start + matches.n_rows]))] - start
            kept = np.isin(matches.row, here)
            row = np.searchsorted(here, matches.row[kept])
            yield Matches(matches.device, len(here), matches.rule[kept], row)


class _ChangedRows(NamedTuple):
    """The rows whose prediction changed. The three arrays have an entry for each."""

    rows: HostArray
    cause: HostArray
    """The index of the pair of rules that did most to change the row, or `NO_CAUSE`."""
    gain: HostArray | None
    """If the truth is known, this is above 0 where the new prediction is nearer to it."""

    def counts(self, among: Any = slice(None)) -> dict[str, Any]:
        gain = None if self.gain is None else self.gain[among]
        return {
            "rows": len(self.rows[among]),
            "better": None if gain is None else int(np.count_nonzero(gain > 0)),
            "worse": None if gain is None else int(np.count_nonzero(gain < 0)),
        }

    def by_pair(self, alignment: Alignment) -> list[dict[str, Any]]:
        return [self.counts(self.cause == k) for k in range(len(alignment.pairs))]

    def overall(self) -> dict[str, Any]:
        """The fields of `Predictions` that are the same for labels and for numbers."""
        counts = self.counts()
        return {
            "changed": tuple(self.rows.tolist()),
            "unexplained": int(np.count_nonzero(self.cause == NO_CAUSE)),
            "better": counts["better"],
            "worse": counts["worse"],
        }


def label_predictions(
    alignment: Alignment, inputs: tuple[Any, Any], y: Any, weights: HostArray | None
) -> tuple[Predictions, list[dict[str, Any]]]:
    """Compare two classifiers' predictions, and count the rows that each pair of rules changed."""
    old = _Side(alignment.old, inputs[0], alignment.old_classes)
    new = _Side(alignment.new, inputs[1], alignment.new.classes)
    n_rows, multi_label = len(new.labels), new.model.label_form != "single"
    require_same_rows(len(old.labels), n_rows)
    differs = [a != b and set(a) != set(b) for a, b in zip(old.labels, new.labels, strict=True)]
    rows = np.flatnonzero(differs)
    truth = None if y is None else _truth(alignment, y, n_rows)
    gain = None if truth is None else _mistakes(old, truth, rows) - _mistakes(new, truth, rows)
    changed = _ChangedRows(rows, _causes_of_labels(alignment, old, new, rows), gain)
    moves = _moves_by_label(old, new, rows) if multi_label else _moves(old, new, rows)
    transitions = [Transition(*move, **changed.counts(among)) for move, among in moves.items()]
    if multi_label and truth is not None:
        transitions = [_judged(t, rows[moves[t.old, t.new]], truth) for t in transitions]
    predictions = Predictions(
        n_rows=n_rows,
        transitions=tuple(sorted(transitions, key=lambda transition: -transition.rows)),
        abstentions=(old.abstentions, new.abstentions),
        measure="micro F1" if multi_label else "accuracy",
        scores=None
        if truth is None
        else (_score(old, truth, weights), _score(new, truth, weights)),
        **changed.overall(),
    )
    if truth is not None and any(predictions.abstentions):
        precisions = _score_of_answers(old, truth, weights), _score_of_answers(new, truth, weights)
        predictions = replace(predictions, precisions=precisions)
    return predictions, changed.by_pair(alignment)


def number_predictions(
    alignment: Alignment, inputs: tuple[Any, Any], y: Any, weights: HostArray | None
) -> tuple[NumberPredictions, list[dict[str, Any]]]:
    """Compare two regression models' predictions, as `label_predictions` does for classifiers."""
    before, _ = choices_and_probabilities(alignment.old, inputs[0])
    after, _ = choices_and_probabilities(alignment.new, inputs[1])
    require_same_rows(len(before), len(after))
    change = after - before
    rows, cause = np.flatnonzero(change), _causes_of_amounts(alignment, inputs, np.sign(change))
    gain, scores, p_value = np.zeros(len(change)), None, None
    if y is not None:
        old = Estimates.of(alignment.old, before, y, weights)
        new = Estimates.of(alignment.new, after, y, weights)
        old_error, new_error = (
            summarise_estimates([e]).root_mean_squared_error for e in (old, new)
        )
        gain[new.rows] = np.abs(old.residuals) - np.abs(new.residuals)
        scores, p_value = (old_error, new_error), _paired_test(old.residuals, new.residuals)
    changed = _ChangedRows(rows, cause[rows], None if y is None else gain[rows])
    predictions = NumberPredictions(
        n_rows=len(change),
        transitions=(),
        abstentions=(0, 0),
        measure="root mean squared error",
        scores=scores,
        mean_change=float(change.sum() / max(len(change), 1)),
        mean_absolute_change=float(np.abs(change).sum() / max(len(change), 1)),
        largest_change=float(max(change.min(initial=0), change.max(initial=0), key=abs)),
        t_test=p_value,
        **changed.overall(),
    )
    return predictions, changed.by_pair(alignment)


def _truth(alignment: Alignment, y: Any, n_rows: int) -> list[LabelSet | None]:
    """Read the true labels. A 0/1 matrix may have the columns of either model."""
    multi_label, classes = alignment.new.label_form != "single", alignment.classes
    if multi_label and len(getattr(y, "shape", ())) == 2:
        is_old = y.shape[1] == len(alignment.old_classes) != len(alignment.new.classes)
        classes = alignment.old_classes if is_old else alignment.new.classes
    truth = label_sets(y, classes, alignment.new.label_form)
    require_same_rows(n_rows, len(truth))
    if truth.count(None) == n_rows:
        raise InputError(NOTHING_TO_SCORE)
    return truth


def _moves(old: _Side, new: _Side, rows: HostArray) -> _Moves:
    """Group the changed rows by their old and new label."""
    moves: _Moves = defaultdict(list)
    for k, row in enumerate(rows.tolist()):
        moves[old.labels[row][0], new.labels[row][0]].append(k)
    return moves


def _moves_by_label(old: _Side, new: _Side, rows: HostArray) -> _Moves:
    """Group the changed rows of multi-label models by each label that they lose or gain."""
    moves: _Moves = defaultdict(list)
    for k, row in enumerate(rows.tolist()):
        lost = [(label, None) for label in old.labels[row] if label not in new.answers[row]]
        gained = [(None, label) for label in new.labels[row] if label not in old.answers[row]]
        for move in (*lost, *gained):
            moves[move].append(k)
    return moves


def _judged(move: Transition, rows: HostArray, truth: Sequence[LabelSet | None]) -> Transition:
    """Judge the gain or loss of a label by that label alone, and not by the row's other labels."""
    known = [true for row in rows.tolist() if (true := truth[row]) is not None]
    better = sum(move.old not in true if move.new is None else move.new in true for true in known)
    return replace(move, better=better, worse=len(known) - better)


class _Support(NamedTuple):
    """What one model's rules do for the changed rows, as two sparse ``[rows, pairs]`` arrays."""

    push: Any
    """The points that the rule gives the row's new labels, less those for its old ones."""
    matched: Any


def _causes_of_labels(alignment: Alignment, old: _Side, new: _Side, rows: HostArray) -> HostArray:
    """For each changed row, find the pair of rules that did most to change its labels."""
    pairs, direction = alignment.pairs, _direction(alignment.classes, old, new, rows)
    before = _support(old, [pair.old for pair in pairs], alignment.classes, rows, direction)
    after = _support(new, [pair.new for pair in pairs], alignment.classes, rows, direction)
    push = after.push - before.push
    is_changed = np.array([pair.can_change_rows for pair in pairs])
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


def _only_by_leads(old: _Side, new: _Side, rows: HostArray) -> HostArray:
    """Whether each row would have kept its label if the new vote abstained as the old one did."""
    abstain, leads = old.model.abstain, old.model.leads
    both_vote = old.model.policy.votes and new.model.policy.votes
    if not both_vote or (abstain, leads) == (new.model.abstain, new.model.leads):
        return np.zeros(len(rows), bool)
    hybrid = replace(new.model, abstain=abstain, leads=leads)
    answers, choices = hybrid.answers, map(Vote(hybrid).choice, new.blocks(rows))
    pairs = zip(np.concatenate(list(choices)).tolist(), rows.tolist(), strict=True)
    return np.array([(answers[choice],) == old.labels[row] for choice, row in pairs], bool)


def _direction(classes: Sequence[Label], old: _Side, new: _Side, rows: HostArray) -> HostArray:
    """Mark each label that a row gained with 1, and each that it lost with -1."""
    column_of = {label: column for column, label in enumerate(classes)}
    direction = np.zeros((len(rows), len(classes)), np.int8)
    for side, sign in ((old, -1), (new, 1)):
        for k, row in enumerate(rows.tolist()):
            direction[k, [column_of[label] for label in side.answers[row]]] += sign
    for side, sign in ((old, -1), (new, 1)):
        if side.model.label_form == "single":
            # A vote abstains because a rival is too close, so the rival counts as its answer.
            silent = np.flatnonzero([not side.answers[row] for row in rows.tolist()])
            columns = np.array([column_of[label] for label in side.classes])
            chances = map(side.trace.decider.probabilities, side.blocks(rows[silent]))
            rivals = np.concatenate(list(chances)) - abs(direction[silent][:, columns])
            direction[silent, columns[rivals.argmax(axis=1)]] += sign
    return direction


def _support(
    side: _Side,
    entries: Sequence[Entry | None],
    classes: Sequence[Label],
    rows: HostArray,
    direction: HostArray,
) -> _Support:
    """Find how each rule pushes the changed rows. ``entries`` is this model's side of each pair."""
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


def _mistakes(side: _Side, truth: Sequence[LabelSet | None], rows: HostArray) -> HostArray:
    """Count the labels wrongly given or withheld. A wrong answer counts 2, and an abstention 1."""
    pairs = ((side.answers[row], truth[row]) for row in rows.tolist())
    return np.array([0 if true is None else len(given ^ set(true)) for given, true in pairs], int)


def _score(side: _Side, truth: Sequence[LabelSet | None], weights: HostArray | None) -> float:
    """Micro F1, which equals the accuracy where each row has one label."""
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


def _score_of_answers(
    side: _Side, truth: Sequence[LabelSet | None], weights: HostArray | None
) -> float:
    """The score on the rows where the model does not abstain."""
    silence = (side.model.abstain,)
    pairs = zip(side.labels, truth, strict=True)
    return _score(side, [None if given == silence else true for given, true in pairs], weights)


def _causes_of_amounts(
    alignment: Alignment, inputs: tuple[Any, Any], direction: HostArray
) -> HostArray:
    """For each row, find the changed pair of rules that moved it furthest in its ``direction``."""
    old, new = map(Trace, (alignment.old, alignment.new), inputs)
    cause, furthest = np.full(len(direction), NO_CAUSE), np.zeros(len(direction))
    for k, pair in enumerate(alignment.pairs):
        if pair.can_change_rows:
            push = (_amounts_added(new, pair.new) - _amounts_added(old, pair.old)) * direction
            cause[push > furthest] = k
            furthest = np.maximum(furthest, push)
    return cause


def _amounts_added(trace: Trace, entry: Entry | None) -> HostArray:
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
