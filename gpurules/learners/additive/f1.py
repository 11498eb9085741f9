"""With several labels a row, most are rare, and even odds would seldom give them."""

import numpy as np

from gpurules.backends.contract import LONGEST_MARGIN
from gpurules.backends.requests import Margins
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Model
from gpurules.learners.additive.problem import Problem
from gpurules.learners.search import Search
from gpurules.learners.task import Task


def offsets_for_f1(task: Task, problem: Problem, model: Model, point: float) -> Search[list[int]]:
    """The same points for every label's start, which give the highest micro-F1, or none."""
    if not task.multi_label or not model.n_rules:
        return []
    starts, points = np.rint(model.start / point + 0.5), np.rint(model.weights / point)
    (margins,) = yield [Margins(model.on(problem)._replace(start=starts, points=points), step=1)]
    # By offset: the rows that would get a label, rightly and wrongly.
    right, wrong = np.cumsum(margins.sum(axis=0)[:, ::-1], axis=1)[:, LONGEST_MARGIN - 1 :]
    f1 = 2 * right / (right + wrong + right[-1])
    offset = int(np.argmax(f1[:-1]))
    return [offset] * problem.n_outputs if f1[offset] > f1[0] + constants.LEAST_F1_GAIN else []
