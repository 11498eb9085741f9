"""When a vote gives a label: its offset for a target or a higher F1, and its lead to abstain.

An *offset* is points added to a label's start, which moves the decision and not the probabilities.
A *lead* is the points by which a label must be ahead of all others, or the vote abstains. A row's
*margin* is the points that it has to spare for a label, so one count of the rows by margin gives
the outcome of every offset.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import LONGEST_MARGIN
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.losses import LOGISTIC, SOFTMAX
from gpurules.backends.requests import Margins
from gpurules.learners.additive.model import Model
from gpurules.learners.additive.points import in_points, rounded
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.stepwise import search
from gpurules.learners.operating_point import (
    LEAST_ANSWERED,
    N_FOLDS_TO_ABSTAIN,
    Outcome,
    Target,
    choose_leads,
)
from gpurules.learners.search import Progress, Search, together
from gpurules.learners.task import DECISIVE, Budget, ClassTask

MOVES = np.array(sorted(range(-LONGEST_MARGIN, LONGEST_MARGIN + 1), key=abs))
"""The changes to an offset that can be tried, the smallest first."""
LEAST_F1_GAIN = 0.01
"""A threshold below even odds must add this much to the micro-F1."""


class _Judged(NamedTuple):
    """A model on a part of the rows, where a weight of 1 stands for ``n_rows`` real rows."""

    model: Additive
    n_rows: float


def offsets_for_f1(
    task: ClassTask, problem: Problem, model: Model, scale: float
) -> Search[list[int]]:
    """Find the one offset for all labels that gives the highest micro-F1, if it gains enough.

    With several labels a row, most are rare, and even odds would seldom give them.
    """
    if not task.multi_label or not model.n_rules:
        return []
    starts, points = np.rint(model.intercepts / scale + 0.5), np.rint(model.weights / scale)
    (margins,) = yield [
        Margins(model.as_additive(problem)._replace(start=starts, points=points), step=1)
    ]
    # These are the rows that would get a label at each offset, rightly and wrongly.
    right, wrong = np.cumsum(margins.sum(axis=0)[:, ::-1], axis=1)[:, LONGEST_MARGIN - 1 :]
    f1 = 2 * right / (right + wrong + right[-1])
    offset = int(np.argmax(f1[:-1]))
    return [offset] * problem.n_outputs if f1[offset] > f1[0] + LEAST_F1_GAIN else []


def meet_target(
    task: ClassTask, problem: Problem, final: Model, scale: float
) -> Search[tuple[list[int], dict[int, Outcome]]]:
    """Find each label's offset, and how the judged labels then do on the held-out rows."""
    if task.target is None or not task.judged:
        return [], {}
    folds = yield from task.folds()
    held_out, trained = yield from _cross_validated(task, problem, final, scale, folds)
    offsets, moves = np.zeros(len(task.labels), int), MOVES
    while True:
        counts = yield from together(_given_by_move(side, offsets) for side in (held_out, trained))
        best = {k: _best_move(task.target, counts[0][k], counts[1][k], moves) for k in task.judged}
        before = offsets.tolist()
        offsets[task.judged] += [move for move, _ in best.values()]
        if offsets.tolist() == before or task.multi_label or len(best) == 1:
            return offsets.tolist(), {label: outcome for label, (_, outcome) in best.items()}
        # Raising one class lowers the others. So from now on offsets only fall, until all hold.
        moves = MOVES[MOVES <= 0]


def leads_for_target(
    task: ClassTask, problem: Problem, final: Model, scale: float
) -> Search[tuple[list[int], dict[int, Outcome]]]:
    """Find each label's lead, and how the judged labels then do on the held-out rows."""
    assert task.target is not None
    folds = yield from task.folds(LEAST_ANSWERED, N_FOLDS_TO_ABSTAIN)
    sides = yield from _cross_validated(task, problem, final, scale, folds)
    held_out, trained = yield from together(map(_given_by_lead, sides))
    chosen = choose_leads(task.target, held_out[task.judged], trained[task.judged])
    leads, outcomes = [0] * len(task.labels), {}
    for label, lead in zip(task.judged, chosen, strict=True):
        leads[label] = lead
        outcomes[label] = Outcome(*held_out[label, :, lead].tolist())
    return leads, outcomes


def _cross_validated(
    task: ClassTask, problem: Problem, final: Model, scale: float, folds: Sequence[Rows]
) -> Search[tuple[list[_Judged], list[_Judged]]]:
    """Return the folds' models on their held-out rows, and the final model on all the rows."""
    models = yield from together(_learn_fold(task, final, problem, ~fold, scale) for fold in folds)
    held_out = [
        judged
        for model, fold in zip(models, folds, strict=True)
        for judged in _judged_on(task, model, scale, fold)
    ]
    return held_out, _judged_on(task, final, scale, task.engine.all_rows)


def _learn_fold(
    task: ClassTask, final: Model, problem: Problem, rows: Rows, scale: float
) -> Search[Model]:
    """Learn a model of the final one's size from these rows, choosing its rules afresh."""
    budget = Budget(size=final.size) if problem.budget.is_open else problem.budget
    problem = yield from replace(problem, budget=budget).among(rows)
    given = final.only(final.rules.is_given)._replace(intercepts=problem.baseline)
    ended = yield from search(problem, problem, given.snapped(problem), Progress(0))
    model, _ = yield from rounded(task, problem, ended.fit, [scale])
    return model


def _judged_on(task: ClassTask, model: Model, scale: float, rows: Rows) -> list[_Judged]:
    """Make the model's vote in whole points, with the user's rules, for judging on these rows."""
    starts, learned = in_points(task, model, scale)
    votes = [(rule.label, rule.points, rule.rows) for rule in learned]
    votes += [(r.label, r.points or 0, r.rows) for r in task.given if not r.decides]
    votes += [(label, 100 * DECISIVE, cover) for label, cover in enumerate(task.decided)]
    labels, points, covers = zip(*sorted(votes, key=lambda vote: vote[0]), strict=True)
    loss, truth = LOGISTIC if task.multi_label else SOFTMAX, Masks(task.engine.classes)
    scores = (np.array(starts), Covers(np.array(labels), Masks(covers)), np.array(points))
    return [
        _Judged(Additive(loss, truth, Masks([(rows & part).stored()] * len(starts)), *scores), n)
        for part, n in task.real_rows
    ]


def _given_by_move(judged: Sequence[_Judged], offsets: HostArray) -> Search[HostArray]:
    """Count the rows that get a label rightly and wrongly, as ``[labels, 2, moves]``.

    The moves rise from ``-LONGEST_MARGIN``, and the last count is of all the rows.
    """
    moved = (model._replace(start=model.start + offsets) for model, _ in judged)
    replies = yield [Margins(model, step=1) for model in moved]
    margins = np.sum([m * part.n_rows for m, part in zip(replies, judged, strict=True)], axis=0)
    return np.cumulative_sum(margins[:, :, ::-1], axis=2, include_initial=True)


def _given_by_lead(judged: Sequence[_Judged]) -> Search[HostArray]:
    """Count the fields of each label's `Outcome` at each lead from 0, as ``[labels, 4, leads]``."""
    # A margin counts a tie that the label wins as one more point. Doubling keeps the two apart.
    doubled = [
        _Judged(model._replace(start=2 * model.start, points=2 * model.points), n_rows)
        for model, n_rows in judged
    ]
    by_move = yield from _given_by_move(doubled, np.zeros((), int))
    given = by_move[:, :, LONGEST_MARGIN - np.append(0, np.arange(1, LONGEST_MARGIN - 1, 2))]
    return np.hstack([given, np.broadcast_to(by_move[:, :, -1:], given.shape)])


def _best_move(
    target: Target, held_out: HostArray, trained: HostArray, moves: HostArray
) -> tuple[int, Outcome]:
    """Return the move that meets the target best, and its outcome. A tie goes to the smallest."""
    counts = np.vstack([held_out, trained])[:, moves + LONGEST_MARGIN].T
    distinct = np.sort(np.unique(counts, axis=0, return_index=True)[1])
    totals = held_out[:, -1].tolist(), trained[:, -1].tolist()
    options = {
        move: (Outcome(p, n, *totals[0]), Outcome(trained_p, trained_n, *totals[1]))
        for move, (p, n, trained_p, trained_n) in zip(
            moves[distinct].tolist(), counts[distinct].tolist(), strict=True
        )
    }
    move = max(options, key=lambda move: target.merit(*options[move]))
    return move, options[move][0]
