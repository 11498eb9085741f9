"""The rows on which two regression models differ, and the change of rules behind each."""

from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.evaluation.diffing.difference import NumberPredictions
from gpurules.evaluation.diffing.pairing import Alignment, Entry
from gpurules.evaluation.diffing.predictions import NO_CAUSE
from gpurules.evaluation.explaining.trace import Trace
from gpurules.evaluation.metrics.labels import require_same_rows
from gpurules.evaluation.metrics.regression import Estimates, predicted_numbers, summarise_estimates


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
