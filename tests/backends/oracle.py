"""What the operations of an additive model must give, worked out a row or a condition at a time."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from gpurules.backends import scores
from gpurules.backends.arrays.logarithm import LN2, ln
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.losses import LOSSES, SCORE_UNIT, SOFTMAX, SQUARED
from gpurules.backends.reductions import gains

ONE = 2**24


def softmax_of_row(scores, truth):
    table = LOSSES[SOFTMAX].table
    behind = [min(max(scores) - own, 2**15) for own in scores]
    odds = [int(table[min(own, len(table) - 1)]) for own in behind]
    shared = int(ln(sum(odds) / 2**30) * (ONE / LN2))
    for own, lag, is_true in zip(odds, behind, truth, strict=True):
        yield int(own * (ONE / sum(odds)) + 0.5), (lag * 2**16 + shared) * is_true


def logistic_of_row(scores, truth):
    table = LOSSES[1 - SOFTMAX].table.reshape(-1, 2)
    for score, is_true in zip(scores, truth, strict=True):
        lesser, loss = table[min(abs(score), len(table) - 1)].tolist()
        is_wrong = is_true != (score > 0)
        yield (
            ONE - lesser if score > 0 else lesser,
            loss + min(abs(score), 2**15) * 2**16 * is_wrong,
        )


class Rows(NamedTuple):
    """The arrays are ``[outputs, rows]``. ``units`` is 0 where a row does not count."""

    loss: int
    scores: np.ndarray
    truth: np.ndarray
    units: np.ndarray
    values: np.ndarray | None = None

    def derived(self, shift):
        """Whole gradients, curvatures and losses."""
        if self.loss == SQUARED:
            residuals = np.clip(self.truth * self.values - self.scores, 1 - ONE, ONE - 1)
            sizes = (abs(residuals), ONE // 4, residuals**2 // 2**16)
            gradients, curvatures, losses = (size * self.units // 2**shift for size in sizes)
            return np.sign(residuals) * gradients, curvatures, losses
        of_row = softmax_of_row if self.loss == SOFTMAX else logistic_of_row
        by_row = map(of_row, self.scores.T.tolist(), self.truth.T.tolist())
        p, losses = np.array([list(row) for row in by_row]).T
        sizes = (abs(self.truth * ONE - p), p * (ONE - p) // ONE, losses)
        gradients, curvatures, losses = (own * self.units // 2**shift for own in sizes)
        return np.where(self.truth, gradients, -gradients), curvatures, losses

    def real(self):
        """The same in floats, without weights. Losses are in bits."""
        logits = self.scores * SCORE_UNIT
        if self.loss == SOFTMAX:
            p, nats = np.exp(log_softmax(logits, axis=0)), -log_softmax(logits, axis=0) * self.truth
        else:
            p, nats = expit(logits), -log_expit(np.where(self.truth, logits, -logits))
        return self.truth - p, p * (1 - p), nats / LN2

    def sums(self, output, fixed_point):
        """``[4, rows]``: what each row adds to a `gains.Sums`."""
        slopes = [
            own[output] * fixed_point.gradient_unit for own in self.derived(fixed_point.shift)
        ]
        weights = self.units[output] * fixed_point.unit
        return np.array([*slopes[:2], weights * self.truth[output], weights])


def proposals(brute, by_row, forbidden, size, least, against, prior, least_weight):
    """Lines of item, negated, four sums and four totals."""
    total, best = gains.Sums(*by_row.sum(axis=1).tolist()), {}
    touched = np.flatnonzero(by_row[3] @ brute.dense)
    for item in np.setdiff1d(touched, forbidden).tolist():
        for form, condition in brute.offers(item):
            if not form & scores.PLAIN_FORMS:
                continue
            run = brute.run_of(item) if form == scores.AT_MOST else None
            for own in [condition] + [ItemCondition(item, True)] * bool(run and run.has_missing):
                sums = gains.Sums(*(by_row @ brute.where(own)).tolist())
                is_for = gains.net_of_total(sums, total)[0] > 0
                value = gains.split_gain(ln, prior, sums, total)
                lighter = min(sums.weight, total.weight - sums.weight)
                divides = lighter > 0 and lighter >= least_weight
                if divides and value > least and (run or is_for or against):
                    falls = is_for != (own.negated and against)
                    line, contest = (-value, *own, *sums, *total), (run, falls) if run else item
                    best[contest] = min(line, best.get(contest, line))
    return [line[1:] for line in sorted(best.values())[:size]]


def splitmix(x):
    x = x * 0x9E3779B97F4A7C15 % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def hash_of_row(items):
    return splitmix(sum(splitmix(item + 1) for item in items.tolist()) + 1) >> 2
