"""Comparing two models."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.errors import InputError, RuleWarning
from gpurules.evaluation.diffing.difference import Diff, Predictions, RuleChange, Transition
from gpurules.evaluation.diffing.pairing import Alignment, Entry, Pair
from gpurules.evaluation.diffing.predictions import (
    NO_CAUSE,
    Side,
    causes,
    mistakes,
    number_predictions,
    score,
    score_of_answers,
)
from gpurules.evaluation.metrics.labels import (
    NOTHING_TO_SCORE,
    LabelSet,
    label_sets,
    require_same_rows,
)
from gpurules.evaluation.metrics.scoring import rules_and_input, rules_of
from gpurules.rules import Model
from gpurules.rules.rule import Label

_SETTINGS = ("decision", "abstain", "leads", "input", "text column", "tokeniser", "stop words")
"""Of those that are printed after the rules, the ones that can change a label by themselves."""


def diff(old: Any, new: Any, X: Any = None, y: Any = None) -> Diff:
    """What changed from ``old`` to ``new``, each a ``RuleSet`` or a fitted estimator.

    With the rows ``X``, also which predictions change and through which rules. With their true
    labels ``y``, whether for the better.
    """
    _warn_of_other_columns(old, new)
    if X is None:
        if y is not None:
            raise InputError("y is given without the rows X that it labels")
        return diff_of_rules(rules_of(old), rules_of(new))
    (old_rules, old_input), (new_rules, new_input) = (rules_and_input(m, X) for m in (old, new))
    return diff_of_rules(old_rules, new_rules, (old_input, new_input), y)


def diff_of_rules(
    old: Model,
    new: Model,
    inputs: tuple[Any, Any] | None = None,
    y: Any = None,
    weights: HostArray | None = None,
) -> Diff:
    """``inputs`` are the same rows, as each model reads them. ``weights`` enter only the scores."""
    if old.policy.has_classes != new.policy.has_classes:
        raise InputError("one model predicts labels and the other a number: they do not compare")
    if (old.label_form == "single") != (new.label_form == "single"):
        raise InputError(
            "one model gives a row one label and the other several: they do not compare"
        )
    alignment = Alignment(old, new)
    changes = {
        k: _change(pair, alignment)
        for k, pair in enumerate(alignment.pairs)
        if pair.kind != "unchanged"
    }
    predictions = None
    if inputs is not None:
        compare = _predictions if new.policy.has_classes else number_predictions
        predictions, blame = compare(alignment, inputs, y, weights)
        changes = {k: replace(change, **blame[k]) for k, change in changes.items()}
    return Diff(
        changes=tuple(sorted(changes.values(), key=_rank)),
        n_rules=(len(old), len(new)),
        unchanged=sum(p.kind == "unchanged" and not p.latest.is_default for p in alignment.pairs),
        old_point=alignment.old_point,
        labels_added=tuple(k for k in new.classes if k not in alignment.old_classes),
        labels_removed=alignment.classes[len(new.classes) :],
        settings=dict(_changed_settings(old, new)),
        predictions=predictions,
    )


def _rank(change: RuleChange) -> tuple[int, bool, float]:
    """A start reaches every row, but mostly makes up for the rules, so it comes after them."""
    return -(change.rows or 0), change.is_default, -change.effect


def _change(pair: Pair, alignment: Alignment) -> RuleChange:
    label, sign = pair.latest.label, 1
    if alignment.both_vote and alignment.two_sides:
        points = pair.latest.points or (pair.old.points if pair.old else 0)
        label, sign = (label, 1) if points >= 0 else (alignment.classes[0], -1)

    def points_of(entry: Entry | None, model: Model) -> float | None:
        return sign * entry.points + 0 if entry and model.policy.adds_points else None

    return RuleChange(
        kind=pair.kind,
        label=label,
        old=pair.old.rule if pair.old else None,
        new=pair.new.rule if pair.new else None,
        old_number=pair.old.indices[0] + 1 if pair.old else None,
        new_number=pair.new.indices[0] + 1 if pair.new else None,
        old_points=points_of(pair.old, alignment.old),
        new_points=points_of(pair.new, alignment.new),
        effect=pair.effect,
        is_default=pair.latest.is_default,
    )


def _predictions(
    alignment: Alignment, inputs: tuple[Any, Any], y: Any, weights: HostArray | None
) -> tuple[Predictions, list[dict[str, Any]]]:
    """With the counts of the rows that each pair of rules is behind."""
    old = Side(alignment.old, inputs[0], alignment.old_classes)
    new = Side(alignment.new, inputs[1], alignment.new.classes)
    n_rows, multi_label = len(new.labels), new.model.label_form != "single"
    require_same_rows(len(old.labels), n_rows)
    differs = [a != b and set(a) != set(b) for a, b in zip(old.labels, new.labels, strict=True)]
    rows = np.flatnonzero(differs)
    cause = causes(alignment, old, new, rows)
    truth = None if y is None else _truth(alignment, y, n_rows)
    gain = None
    if truth is not None:
        gain = np.sign(mistakes(old, truth, rows) - mistakes(new, truth, rows))

    def counts(among: Any) -> dict[str, Any]:
        if gain is None:
            return {"rows": len(rows[among])}
        better, worse = (int(np.count_nonzero(gain[among] == sign)) for sign in (1, -1))
        return {"rows": len(rows[among]), "better": better, "worse": worse}

    moves = _moves(old, new, rows) if not multi_label else _moves_by_label(old, new, rows)
    transitions = [Transition(*move, **counts(among)) for move, among in moves.items()]
    if multi_label and truth is not None:
        transitions = [_judged(t, rows[moves[t.old, t.new]], truth) for t in transitions]
    overall = counts(slice(None))
    predictions = Predictions(
        n_rows=n_rows,
        changed=tuple(rows.tolist()),
        transitions=tuple(sorted(transitions, key=lambda transition: -transition.rows)),
        abstentions=(old.abstentions, new.abstentions),
        unexplained=int(np.count_nonzero(cause == NO_CAUSE)),
        better=overall.get("better"),
        worse=overall.get("worse"),
        measure="micro F1" if multi_label else "accuracy",
        scores=None if truth is None else (score(old, truth, weights), score(new, truth, weights)),
    )
    if truth is not None and any(predictions.abstentions):
        precisions = score_of_answers(old, truth, weights), score_of_answers(new, truth, weights)
        predictions = replace(predictions, precisions=precisions)
    return predictions, [counts(cause == k) for k in range(len(alignment.pairs))]


def _truth(alignment: Alignment, y: Any, n_rows: int) -> list[LabelSet | None]:
    multi_label, classes = alignment.new.label_form != "single", alignment.classes
    if multi_label and len(getattr(y, "shape", ())) == 2:
        is_old = y.shape[1] == len(alignment.old_classes) != len(alignment.new.classes)
        classes = alignment.old_classes if is_old else alignment.new.classes
    truth = label_sets(y, classes, alignment.new.label_form)
    require_same_rows(n_rows, len(truth))
    if truth.count(None) == n_rows:
        raise InputError(NOTHING_TO_SCORE)
    return truth


_Moves = dict[tuple[Label | None, Label | None], list[int]]


def _moves(old: Side, new: Side, rows: HostArray) -> _Moves:
    """Which of the rows go from each label to each other."""
    moves: _Moves = defaultdict(list)
    for k, row in enumerate(rows.tolist()):
        moves[old.labels[row][0], new.labels[row][0]].append(k)
    return moves


def _moves_by_label(old: Side, new: Side, rows: HostArray) -> _Moves:
    """Which of the rows lose each label, and which gain it."""
    moves: _Moves = defaultdict(list)
    for k, row in enumerate(rows.tolist()):
        lost = [(label, None) for label in old.labels[row] if label not in new.answers[row]]
        gained = [(None, label) for label in new.labels[row] if label not in old.answers[row]]
        for move in (*lost, *gained):
            moves[move].append(k)
    return moves


def _judged(move: Transition, rows: HostArray, truth: Sequence[LabelSet | None]) -> Transition:
    """The gain or loss of one label is judged by that label, whatever befell the row's others."""
    known = [true for row in rows.tolist() if (true := truth[row]) is not None]
    better = sum(move.old not in true if move.new is None else move.new in true for true in known)
    return replace(move, better=better, worse=len(known) - better)


def _changed_settings(old: Model, new: Model) -> Iterator[tuple[str, tuple[str, str]]]:
    before, after = _settings(old), _settings(new)
    return ((key, (before[key], after[key])) for key in _SETTINGS if before[key] != after[key])


def _settings(model: Model) -> dict[str, str]:
    lines = [line.split(": ", 1) for line in str(model).rsplit("\n\n", 1)[-1].split("\n")]
    return {key: ", ".join(line[1] for line in lines if line[0] == key) for key in _SETTINGS}


def _warn_of_other_columns(old: Any, new: Any) -> None:
    """Behind a vectoriser a rule knows its column by number, which is then another word's."""
    steps = [model[:-1] for model in (old, new) if len(getattr(model, "steps", ())) > 1]
    try:
        first, second = (list(step.get_feature_names_out()) for step in steps)
    except (AttributeError, ValueError):
        return
    if first != second and not hasattr(new[-1], "feature_names_in_"):
        message = (
            "the two pipelines make different columns, so x7 in one model's rules need not be x7 "
            "in the other's. Only the predictions compare."
        )
        warnings.warn(message, RuleWarning, stacklevel=3)
