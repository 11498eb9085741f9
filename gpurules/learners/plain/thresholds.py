"""The thresholds at which plain rules meet a precision or a recall, found by cross-validation."""

import math
from typing import NamedTuple

import numpy as np

from gpurules.backends.handles.rows import Rows
from gpurules.learners.operating_point import Outcome, Target, folds_needed, held_out_folds
from gpurules.learners.plain.stepwise import Thresholds, learn_queries, rules_of
from gpurules.learners.search import (
    Progress,
    Search,
    together,
    unmatched,
    weigh_classes,
    weigh_sides,
)
from gpurules.learners.task import ClassTask

BISECTIONS = 6
ODDS_RANGE = 100.0
"""A threshold's odds are sought between the base rate divided by this, and this to 1."""
NEAR_MISS_RECALL = 1.25
"""Rules that miss a precision only by noise are preferred if they have so many times the recall."""


class Trial(NamedTuple):
    """How one label did at one threshold, on held-out rows and on the training rows."""

    threshold: float
    held_out: Outcome
    trained: Outcome

    @property
    def share_right(self) -> float:
        return min(self.held_out.share_right, self.trained.share_right)

    def holds_precision(self, target: Target) -> bool:
        """Whether new rows are sure to come within the tolerance, or the data has no noise."""
        held_out, trained = self.held_out, self.trained
        if trained.recall >= 0.5 and not (held_out.wrong or trained.wrong):
            return True
        # Too few rows need a share of 1, which they cannot exceed.
        return self.share_right > target.required_precision(held_out.right + held_out.wrong)

    def merit(self, target: Target) -> tuple[float, ...]:
        recall_surplus, *others = target.merit(self.held_out, self.trained)
        if target.min_precision and not self.holds_precision(target):
            # The recall of such rules counts for nothing, whatever precision they happen to show.
            return recall_surplus, -1.0, *others[1:], self.threshold
        return recall_surplus, *others, self.threshold

    def is_too_high(self, target: Target) -> bool:
        """Whether a lower threshold is the more promising."""
        recall_surplus, *_ = target.merit(self.held_out, self.trained)
        is_precise = target.min_precision is not None and self.share_right >= target.min_precision
        is_precise = is_precise and self.holds_precision(target)
        return recall_surplus < 0 or is_precise or not self.share_right


def meet_target(
    task: ClassTask, target: Target, described: Thresholds
) -> Search[tuple[Thresholds, dict[int, Outcome]]]:
    """Return each label's threshold, and the held-out outcome of its best trial."""
    if not task.judged:
        return described, {}
    trials = yield from _bisect(task, target, described)
    best = {label: best_trial(target, trials[label]) for label in task.judged}
    # Rules that would fall clearly short of a precision are withheld, unless a recall comes first.
    may_withhold = target.min_precision and not target.min_recall
    chosen = {
        label: 1.0 if may_withhold and not trial.holds_precision(target) else trial.threshold
        for label, trial in best.items()
    }
    return {**described, **chosen}, {label: trial.held_out for label, trial in best.items()}


def best_trial(target: Target, trials: list[Trial]) -> Trial:
    """Choose the trial of highest merit, unless a near miss has much more recall.

    Recall moves in steps, and noise in the held-out precision must not cost a large step.
    """
    best = max(trials, key=lambda trial: trial.merit(target))
    near_misses = [
        trial
        for trial in trials
        if target.min_precision
        and trial.trained.precision >= target.min_precision
        and target.is_within_noise(trial.held_out)
        and trial.trained.recall >= NEAR_MISS_RECALL * best.trained.recall
    ]
    return max(near_misses, key=lambda trial: trial.trained.recall, default=best)


def _bisect(
    task: ClassTask, target: Target, described: Thresholds
) -> Search[dict[int, list[Trial]]]:
    """Bisect the log-odds of each judged label's threshold, and cross-validate every step."""
    engine, progress = task.engine, Progress(BISECTIONS + 1)
    strata = [engine.all_rows] if task.multi_label else engine.classes
    folds = held_out_folds(engine, strata, 0.0, task.seed)
    (weights,) = yield from weigh_classes(engine, [engine.all_rows])
    ((total, _),) = yield from weigh_sides([engine.all_rows], engine.all_rows)
    low = {label: (weights[label] + 1) / total / ODDS_RANGE for label in task.judged}
    high = dict.fromkeys(task.judged, ODDS_RANGE)
    trials: dict[int, list[Trial]] = {label: [] for label in task.judged}
    # Last comes a threshold of 0, where one rule without conditions gives every row the label.
    may_give_all = (task.multi_label or len(low) == 1) and len(low) <= task.budget.n_rules
    for step in range(BISECTIONS + may_give_all):
        odds = {label: math.sqrt(low[label] * high[label]) * (step < BISECTIONS) for label in low}
        tried = {label: odds[label] / (1 + odds[label]) for label in odds}
        thresholds = tried if task.budget.is_open else {**described, **tried}
        trained = yield from _outcomes(task, thresholds, engine.all_rows, engine.all_rows)
        # A precision rests on the rows that get the label, so those decide how many folds to run.
        n_folds = folds_needed(min(outcome.right for outcome in trained.values()))
        by_fold = yield from together(_outcomes(task, thresholds, ~f, f) for f in folds[:n_folds])
        for label in task.judged:
            held_out = Outcome(*np.sum([fold[label] for fold in by_fold], axis=0).tolist())
            trials[label].append(trial := Trial(tried[label], held_out, trained[label]))
            (high if trial.is_too_high(target) else low)[label] = odds[label]
        progress.advance(1)
    return trials


def _outcomes(
    task: ClassTask, thresholds: Thresholds, training: Rows, judging: Rows
) -> Search[dict[int, Outcome]]:
    """Learn from the ``training`` rows, and count each judged label's outcome on ``judging``."""
    queries = yield from learn_queries(task, thresholds, training, Progress(0))
    learned = rules_of(thresholds, queries)

    def outcome(label: int) -> Search[Outcome]:
        left = task.undecided[label]
        given = (left - unmatched(task.engine, learned[label], left)) | task.decided[label]
        covers = [rows & part for part, _ in task.real_rows for rows in (judging & given, judging)]
        counts = yield from weigh_sides(covers, task.engine.classes[label])
        n_rows = np.array([n for _, n in task.real_rows])[:, None]
        return Outcome(*(np.reshape(counts, (-1, 4)) * n_rows).sum(axis=0).tolist())

    return dict(zip(task.judged, (yield from together(map(outcome, task.judged))), strict=True))
