"""Scoring a fitted model on labelled rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gpurules.errors import InputError
from gpurules.evaluation.metrics.labels import LabelSet, label_sets, on_host, row_weights
from gpurules.evaluation.metrics.outcomes import Outcome, Outcomes, summarise
from gpurules.evaluation.metrics.summary import Summary
from gpurules.rules import Model

NOTHING_TO_SCORE = "there is nothing to evaluate: no row has a label and a weight above 0"


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Summary:
    """Score a fitted estimator or a ``RuleSet`` on the rows ``X`` with the true labels ``y``.

    A label that the model has never seen counts as an error. Rows without a label are left out.
    """
    outcomes = outcomes_of(model, X, y, sample_weight)
    if not any(outcomes.weights.values()):
        raise InputError(NOTHING_TO_SCORE)
    return summarise([outcomes])


def outcomes_of(model: Any, X: Any, y: Any, sample_weight: Any) -> Outcomes:
    rules = _rule_set(model)
    multi_label = rules.label_form != "single"
    truth = label_sets(y, rules.classes, multi_label)
    if multi_label:
        predicted = cast(list[LabelSet], label_sets(model.predict(X), rules.classes, multi_label))
    else:
        probabilities = on_host(model.predict_proba(X))
        predicted = [(rules.classes[k],) for k in probabilities.argmax(axis=1).tolist()]
        if not rules.predicts_likeliest:  # Otherwise the rows need encoding only once.
            predicted = [(label,) for label in on_host(model.predict(X)).tolist()]
    require_same_rows(len(predicted), len(truth))
    weights = row_weights(sample_weight, len(truth))
    outcomes: defaultdict[Outcome, float] = defaultdict(float)
    for true, given, weight in zip(truth, predicted, weights.tolist(), strict=True):
        if true is not None and weight:
            outcomes[true, given] += weight
    errors = (0.0, 0.0) if multi_label else _errors(probabilities, rules, truth, weights)
    totals = rules.class_totals or (0,) * len(rules.classes)
    return Outcomes(
        training=dict(zip(rules.classes, totals, strict=True)),
        rules=len(rules),
        conditions=rules.size,
        multi_label=multi_label,
        unlabelled=truth.count(None),
        weights=outcomes,
        absolute_error=errors[0],
        squared_error=errors[1],
    )


def require_same_rows(in_x: int, in_y: int) -> None:
    if in_x != in_y:
        raise InputError(f"X has {in_x} rows, but y has {in_y}")


def rules_and_input(model: Any, X: Any) -> tuple[Model, Any]:
    """The model's rules, and ``X`` as they see it: after the earlier steps of a pipeline."""
    rules = _rule_set(model)
    return rules, model[:-1].transform(X) if len(getattr(model, "steps", ())) > 1 else X


def _rule_set(model: Any) -> Model:
    last_step = model.steps[-1][1] if hasattr(model, "steps") else model
    rules = getattr(last_step, "rules_", last_step)
    if not isinstance(rules, Model):
        name = type(last_step).__name__
        raise InputError(f"this {name} is neither a RuleSet nor a fitted gpurules estimator")
    return rules


def _errors(
    probabilities: Any,
    rules: Model,
    truth: Sequence[LabelSet | None],
    weights: NDArray[np.float64],
) -> tuple[float, float]:
    """The weighted sums of |q - t| and (q - t)^2 over rows and classes."""
    position: dict[LabelSet | None, int] = {(label,): k for k, label in enumerate(rules.classes)}
    columns = np.array([position.get(true, -1) for true in truth], dtype=np.int64)
    weights = weights * np.array([true is not None for true in truth])
    known = columns >= 0
    gaps = np.array(probabilities, dtype=np.float64)
    gaps[known, columns[known]] -= 1
    # An unseen label has no column: its probability is 0, which is wrong by 1.
    unseen = weights[~known].sum()
    absolute = weights @ np.abs(gaps).sum(axis=1) + unseen
    squared = weights @ np.square(gaps).sum(axis=1) + unseen
    return float(absolute), float(squared)
