"""`diff`: pairing two models' rules, and attributing their changed predictions to them."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpurules.backends.arrays.device import HostArray
from gpurules.errors import InputError, RuleWarning
from gpurules.evaluation.applying import rules_and_input, rules_of
from gpurules.evaluation.diffing.difference import Diff, RuleChange
from gpurules.evaluation.diffing.pairing import Alignment, Entry, Pair
from gpurules.evaluation.diffing.predictions import label_predictions, number_predictions
from gpurules.rules import Model

_SETTINGS = ("decision", "abstain", "leads", "input", "text column", "tokeniser", "stop words")
"""The settings of a printed model that can change a label without any change to its rules."""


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
    """``inputs`` holds the same rows as each model reads them. Only scores use ``weights``."""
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
        compare = label_predictions if new.policy.has_classes else number_predictions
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
    """Sort by rows changed, then by effect. A start mostly offsets rules, so it follows them."""
    return -(change.rows or 0), change.is_default, -change.effect


def _change(pair: Pair, alignment: Alignment) -> RuleChange:
    """Describe a pair of rules. In a vote of two classes, its points are shown as positive."""
    label, sign = pair.latest.label, 1
    if alignment.both_vote and alignment.two_sides:
        points = pair.latest.points or (pair.old.points if pair.old else 0)
        label, sign = (label, 1) if points >= 0 else (alignment.classes[0], -1)

    def points_of(entry: Entry | None, model: Model) -> float | None:
        # Adding 0 turns -0.0 into 0.0.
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


def _changed_settings(old: Model, new: Model) -> Iterator[tuple[str, tuple[str, str]]]:
    before, after = _settings(old), _settings(new)
    return ((key, (before[key], after[key])) for key in _SETTINGS if before[key] != after[key])


def _settings(model: Model) -> dict[str, str]:
    lines = [line.split(": ", 1) for line in str(model).rsplit("\n\n", 1)[-1].split("\n")]
    return {key: ", ".join(line[1] for line in lines if line[0] == key) for key in _SETTINGS}


def _warn_of_other_columns(old: Any, new: Any) -> None:
    """After a vectoriser, rules name columns by number, and the two vocabularies may differ."""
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
