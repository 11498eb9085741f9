"""The starts that give the most recall at a precision, as judged on held-out rows."""

from collections.abc import Sequence

import numpy as np

from gpurules.backends.additive import Additive, Covers, Masks
from gpurules.backends.contract import LONGEST_MARGIN
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.requests import Margins
from gpurules.learners.boosted.tally import Points
from gpurules.learners.precision import Cut, loosest_cut
from gpurules.learners.search import Search
from gpurules.learners.task import DECISIVE, Task


def meet_precision(
    task: Task, starts: list[int], learned: Sequence[Points]
) -> Search[tuple[list[int], dict[int, float | None]]]:
    """The new starts, and each label's precision."""
    if task.min_precision is None:
        return starts, {}
    votes = [
        (r.label, r.points, r.rows) for r in (*learned, *(g for g in task.given if not g.decides))
    ]
    votes += [(label, 100 * DECISIVE, rows) for label, rows in enumerate(task.decided)]
    labels, points, rows = zip(*sorted(votes, key=lambda vote: vote[0]), strict=True)
    outputs = (Masks(task.engine.classes), Masks(task.held_out))
    rules = (Covers(np.array(labels), rows), np.array(points))
    model = Additive(LOGISTIC if task.multi_label else SOFTMAX, *outputs, np.array(starts), *rules)
    # One class's loss is another's gain, so among many, starts then fall until all hold.
    may_rise = True
    while True:
        (margins,) = yield [Margins(model, step=1)]
        moves, precisions = np.zeros(len(starts), int), {}
        for label, (right, wrong) in enumerate(margins.tolist()):
            if label != task.fallback:
                moves[label], precisions[label] = _move(right, wrong, task.min_precision, may_rise)
        model = model._replace(start=model.start + moves)
        if not (moves.any() and task.has_many_classes):
            return model.start.tolist(), precisions
        may_rise = False


def _move(
    positives: Sequence[float], negatives: Sequence[float], min_precision: float, may_rise: bool
) -> tuple[int, float | None]:
    """The points to add to a label's start, from its rows by margin, and the precision then."""
    steps = list(zip(positives, negatives, strict=True))[:0:-1]
    cut = loosest_cut(steps if may_rise else steps[:LONGEST_MARGIN], min_precision)
    if cut == Cut(0, None):  # no positive is within reach, so every row that it gets is wrong
        first_wrong = next((at for at, (_, n) in enumerate(steps[:LONGEST_MARGIN]) if n), None)
        return (first_wrong - LONGEST_MARGIN if first_wrong else 0), None
    # Any margin in the gap below the last accepted row would do: take the nearest to no move.
    gap = next((k for k, step in enumerate(steps[cut.n_steps :]) if any(step)), len(steps))
    lowest = cut.n_steps - LONGEST_MARGIN
    return max(lowest, min(0, lowest + gap)), cut.precision
