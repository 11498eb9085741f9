"""What each column or term adds to a row's log-odds, and the row's reasons."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.inputs import read_input
from gpurules.encoding.inputs.sparse import Sparse
from gpurules.evaluation.applying import Trace, predictor_of
from gpurules.evaluation.tables import frame_of
from gpurules.prediction.attribution import Attribution, most_reasons
from gpurules.prediction.decisions import Additive
from gpurules.prediction.points import (
    chosen_label,
    even_points,
    points_for,
    positive_label,
    require_points,
)
from gpurules.rules import Model
from gpurules.rules.rule import Label


@dataclass(frozen=True, eq=False)
class Contributions:
    """What `RuleSet.contributions` gives. A row's ``base`` and ``values`` add up to its log-odds.

    Among more than two classes they add up to the input of the softmax, and for a regression model
    to the prediction.
    """

    values: Any
    """An array of ``[rows, names]`` or, for terms and for a sparse ``X``, a SciPy ``csr_array``."""
    names: list[str]
    """The columns and terms that the rules test."""
    base: HostArray
    """For each row, the log-odds of the average training row, or of a text without any terms."""
    labels: list[Label] | None
    """For each row, the label whose log-odds these are. A regression model has none."""

    def to_frame(self, backend: str | None = None) -> Any:
        """The values under their names, as a dense frame of the kind of `RuleSet.to_frame`."""
        return frame_of(dict(zip(self.names, np.asarray(self).T, strict=True)), backend)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        values = self.values.toarray() if issparse(self.values) else self.values
        return np.array(values, dtype, copy=copy)


def contributions(model: Model, X: object, label: Label | None) -> Contributions:
    require_points(model)
    attribution = predictor_of(model).attribution
    trace = Trace(model, X, attribution.conditions, warns=True)
    is_matrix = isinstance(read_input(X), Sparse)
    is_sparse = is_matrix or not all(isinstance(f, str) for f in attribution.features)
    shape = trace.n_rows, len(attribution.features)
    base, dense = np.zeros(trace.n_rows), np.zeros((0, 0) if is_sparse else shape, order="F")
    entries = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    labels, rows_by_label = _explained_labels(trace, label)
    for explained, rows in rows_by_label.items():
        base[rows] = points_for(model, explained).start - even_points(model, explained)
        for feature, steps in attribution.points(explained).items():
            if is_matrix:  # Subtracting the average row would make the matrix dense.
                del steps[()]
            base[rows] -= steps.get((), 0)
            column = trace.sum(steps.items(), rows) * model.scale
            if is_sparse:
                (at,) = np.nonzero(column)
                entries.append((column[at], rows[at], np.full(len(at), feature)))
            else:
                dense[rows, feature] = column
    numbers, *places = map(np.concatenate, zip(*entries, strict=True))
    values = csr_array((numbers, tuple(places)), shape) if is_sparse else dense
    return Contributions(
        values, attribution.names, base * model.scale, labels if model.classes else None
    )


def strongest_reasons(
    model: Model, X: object, label: Label | None, most: int
) -> list[tuple[str, ...]]:
    """Find the reasons that `explain` gives, without the rest of each explanation."""
    attribution = predictor_of(model).attribution
    return reasons_by_row(attribution, Trace(model, X, attribution.conditions), label, most)[1]


def reasons_by_row(
    attribution: Attribution, trace: Trace, label: Label | None, most: int
) -> tuple[list[Label], list[tuple[str, ...]]]:
    """Return the label that each row's reasons are for, and those reasons, strongest first.

    ``trace`` must include the conditions of ``attribution``.
    """
    most = most_reasons(trace.model, most)
    weights, texts = np.zeros((trace.n_rows, most)), np.empty((trace.n_rows, most), object)
    labels, rows_by_label = _explained_labels(trace, label)
    for explained, rows in rows_by_label.items():
        weakest = np.zeros(len(rows))
        for start, steps, bins in attribution.reasons(explained):
            # Where this reason is among the strongest so far, it replaces the weakest of them.
            weight = start + trace.sum(steps, rows)
            (at,) = np.nonzero(weight > weakest)
            if not len(at):
                continue
            stronger = rows[at]
            place = weights[stronger].argmin(axis=1)
            first_bin = np.argmax([trace.holds(bin.conditions, stronger) for bin in bins], axis=0)
            weights[stronger, place] = weight[at]
            texts[stronger, place] = np.array([bin.text for bin in bins], object)[first_bin]
            weakest[at] = weights[stronger].min(axis=1)
    ranked = np.take_along_axis(texts, np.argsort(-weights, axis=1), axis=1)
    return labels, [tuple(filter(None, row)) for row in ranked.tolist()]


def _explained_labels(
    trace: Trace, label: Label | None
) -> tuple[list[Label], dict[Label, HostArray]]:
    """Choose the label to explain in each row, and also return the rows of each such label.

    It is ``label``, or else the positive class, or else the row's highest-scoring label.
    """
    model, decider = trace.model, trace.decider
    if label is not None or positive_label(model) is not None or not model.classes:
        label = chosen_label(model, label)
    elif model.policy.is_ordered:  # The reason of a first match is the same whatever the label.
        label = model.classes[0]
    if label is not None:
        return [label] * trace.n_rows, {label: np.arange(trace.n_rows)}
    score = decider.totals if isinstance(decider, Additive) else decider.probabilities
    best = np.concatenate([score(matches).argmax(axis=1) for _, matches in trace.blocks()])
    rows_by_label = {model.classes[k]: np.flatnonzero(best == k) for k in np.unique(best)}
    return [model.classes[k] for k in best.tolist()], rows_by_label
