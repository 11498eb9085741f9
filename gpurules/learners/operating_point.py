"""`min_precision` and `min_recall`: which of a label's thresholds to take.

An *operating point* is the precision and recall that a threshold gives. It is judged by
cross-validation, with allowance for the noise in small counts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.scores import laplace

N_FOLDS = 5
ENOUGH_POSITIVES = 1000
"""Only as many folds are run as it takes to hold out so many rows of the rarest label."""
N_FOLDS_TO_ABSTAIN = 10
"""A fold's model is a little worse than the final one, and a vote that abstains would lose many
answers by that. Smaller folds make the difference smaller."""
LEAST_ANSWERED = 0.2
"""Only answered rows measure precision, so the folds must suffice if this share is answered."""
TOLERANCE, Z = 0.05, 1.645
"""With 95% confidence, the true precision or recall must be within 0.05 of its target."""
POOLED_ROWS = 100
"""When a label's lead is chosen, the precision of all labels counts as so many of its rows."""


class Outcome(NamedTuple):
    """The rows that were given a label rightly and wrongly, and all that have it and lack it.

    These are numbers of real rows, which class weights do not change.
    """

    right: float
    wrong: float
    positives: float
    negatives: float

    @property
    def share_right(self) -> float:
        """The precision as it was observed."""
        return self.right / (self.right + self.wrong) if self.right else 0.0

    @property
    def precision(self) -> float:
        """A cautious precision. Three pseudo-rows, two of them wrong, discount a few lucky rows."""
        return min(self.share_right, float(laplace(self.right, self.wrong, 1, 3)))

    @property
    def recall(self) -> float:
        return self.right / self.positives if self.right else 0.0


class Target(NamedTuple):
    min_precision: float | None
    min_recall: float | None

    def required_recall(self, positives: float) -> float:
        """Return the recall that so many positives must show. For few, it is above the target."""
        if not self.min_recall or not positives:
            return 0.0
        return max(self.min_recall, _required_share(self.min_recall, positives))

    def required_precision(self, n_given: float) -> float:
        """Return the precision that so many rows must show to be near enough to the target."""
        return _required_share(self.min_precision or 0.0, n_given) if n_given else 1.0

    def is_within_noise(self, held_out: Outcome) -> bool:
        """Whether the precision is neither significantly below its target, nor far below it."""
        wanted, n_given = self.min_precision or 0.0, held_out.right + held_out.wrong
        least = max(wanted - self.noise(n_given), self.required_precision(n_given))
        return held_out.precision >= least

    def noise(self, n_given: float) -> float:
        """Return how far the precision of so many rows may fall below the target by chance."""
        wanted = self.min_precision or 0.0
        return Z * math.sqrt(wanted * (1 - wanted) / n_given) if n_given else 0.0

    def is_refuted_by(self, held_out: Outcome) -> bool:
        """Whether the rows that get the label show its precision to be below the target."""
        n_given = held_out.right + held_out.wrong
        least = (self.min_precision or 0.0) - self.noise(n_given)
        return n_given > 0 and held_out.share_right < least

    def merit(self, held_out: Outcome, trained: Outcome) -> tuple[float, float, float, float]:
        """Return a threshold's sort key. The best meets the target at least cost, or is nearest.

        ``held_out`` comes from the folds' models, and ``trained`` from the final model on its
        training rows. The latter is optimistic, so a target that it misses is missed whatever the
        folds say.
        """
        shortfall = max(
            self.required_recall(held_out.positives) - held_out.recall,
            (self.min_recall or 0.0) - trained.recall,
            0.0,
        )
        precision = min(held_out.precision, trained.precision)
        is_precise = self.min_precision is not None and precision >= self.min_precision
        if trained.wrong == trained.negatives and not (is_precise or self.min_recall):
            # Giving the label to every row does not count as coming near a precision.
            precision = -1.0
        return -shortfall, held_out.recall * is_precise, precision, -held_out.wrong


def choose_leads(target: Target, held_out: HostArray, trained: HostArray) -> list[int]:
    """Find the smallest lead at which each label is precise enough, or else take the longest.

    A *lead* is the points by which a label must be ahead of the others, or the vote abstains. The
    arrays are ``[labels, fields of Outcome, leads]``, and are as in `Target.merit`. One label often
    has too few rows to choose by, so its precision is shrunk towards that of all labels at the same
    lead, unless its rows clearly contradict that.
    """
    wanted = target.min_precision or 0.0

    def by_lead(counts: HostArray) -> list[Outcome]:
        return [Outcome(*fields) for fields in counts.T.tolist()]

    def is_enough(seen: Outcome, in_training: Outcome, pooled: Outcome) -> bool:
        shrunk = (seen.right + POOLED_ROWS * pooled.precision) / (
            seen.right + seen.wrong + POOLED_ROWS
        )
        return min(shrunk, in_training.share_right) >= wanted and not target.is_refuted_by(seen)

    pooled, leads = by_lead(held_out.sum(axis=0)), []
    for sides in zip(held_out, trained, strict=True):
        enough = map(is_enough, *map(by_lead, sides), pooled)
        leads.append(next((lead for lead, is_so in enumerate(enough) if is_so), len(pooled) - 1))
    return leads


def _required_share(target: float, n_rows: float) -> float:
    """Return the share of so many rows whose Wilson lower bound is the target less `TOLERANCE`."""
    floor = max(target - TOLERANCE, 0.0)
    return min(floor + Z * math.sqrt(floor * (1 - floor) / n_rows), 1.0)


def folds_needed(n_positives: float, n_folds: int = N_FOLDS) -> int:
    return min(math.ceil(ENOUGH_POSITIVES * n_folds / max(n_positives, 1)), n_folds)


def held_out_folds(
    engine: Engine, strata: Sequence[Rows], rarest: float, seed: int, n_folds: int = N_FOLDS
) -> list[Rows]:
    """Make stratified folds. If the ``rarest`` label has rows to spare, only the first are made."""
    folds, left = [], engine.all_rows
    for k in range(folds_needed(rarest, n_folds)):
        shares = [left & stratum for stratum in strata]
        folds.append(engine.sample(shares, seed * n_folds + k, n_folds - k).stored())
        left -= folds[-1]
    return folds
