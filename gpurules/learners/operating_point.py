"""`min_precision` and `min_recall`: which of a label's thresholds to take."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.scores import laplace

N_FOLDS, ENOUGH_POSITIVES = 5, 1000
"""As many of the folds are used as hold so many rows of the rarest label."""
N_FOLDS_TO_ABSTAIN, LEAST_ANSWERED = 10, 0.2
"""A fold's model is a little worse than the final one, which costs many answers, so the folds are
smaller. Only the answers tell of their precision, so enough are run for this share of the rows."""
TOLERANCE, Z = 0.05, 1.645
"""With 95% confidence, a true share must be no further than this below its target."""
POOLED_ROWS = 100
"""In choosing a label's lead, the precision of all the labels counts as so many of its rows."""


class Outcome(NamedTuple):
    """In real rows: those given a label rightly and wrongly, and all that have and lack it."""

    right: float
    wrong: float
    positives: float
    negatives: float

    @property
    def share_right(self) -> float:
        return self.right / (self.right + self.wrong) if self.right else 0.0

    @property
    def precision(self) -> float:
        """Three imagined rows, two of them wrong, keep a few lucky ones from a high target."""
        return min(self.share_right, float(laplace(self.right, self.wrong, 1, 3)))

    @property
    def recall(self) -> float:
        return self.right / self.positives if self.right else 0.0


class Target(NamedTuple):
    min_precision: float | None
    min_recall: float | None

    def recall_to_see(self, positives: float) -> float:
        """The recall that so many positives must show. With few it is more than the target."""
        if not self.min_recall or not positives:
            return 0.0
        return max(self.min_recall, _share_to_see(self.min_recall, positives))

    def precision_to_see(self, n_given: float) -> float:
        """The precision that so many rows must show, to be within the tolerance of the target."""
        return _share_to_see(self.min_precision or 0.0, n_given) if n_given else 1.0

    def is_within_noise(self, held_out: Outcome) -> bool:
        """Whether the precision is neither significantly below its target, nor far below it."""
        wanted, n_given = self.min_precision or 0.0, held_out.right + held_out.wrong
        least = max(wanted - self.noise(n_given), self.precision_to_see(n_given))
        return held_out.precision >= least

    def noise(self, n_given: float) -> float:
        """How far chance may take the precision of so many rows from a true one at the target."""
        wanted = self.min_precision or 0.0
        return Z * math.sqrt(wanted * (1 - wanted) / n_given) if n_given else 0.0

    def is_refuted_by(self, held_out: Outcome) -> bool:
        """Whether the rows that get the label show its precision to be below the target."""
        n_given = held_out.right + held_out.wrong
        least = (self.min_precision or 0.0) - self.noise(n_given)
        return n_given > 0 and held_out.share_right < least

    def merit(self, held_out: Outcome, trained: Outcome) -> tuple[float, float, float, float]:
        """The threshold of greatest merit meets the target at least cost, or else comes nearest.

        ``held_out`` is from the folds' models, and ``trained`` from the final one on its own rows.
        That flatters it, so where it misses even there, the folds do not speak for it.
        """
        shortfall = max(
            self.recall_to_see(held_out.positives) - held_out.recall,
            (self.min_recall or 0.0) - trained.recall,
            0.0,
        )
        precision = min(held_out.precision, trained.precision)
        is_precise = self.min_precision is not None and precision >= self.min_precision
        if trained.wrong == trained.negatives and not (is_precise or self.min_recall):
            precision = -1.0  # To give every row the label is no way to come near a precision.
        return -shortfall, held_out.recall * is_precise, precision, -held_out.wrong


def choose_leads(target: Target, held_out: HostArray, trained: HostArray) -> list[int]:
    """The least lead at which each label is precise enough, or else the longest.

    The arrays are ``[labels, fields of Outcome, leads]``, and are as in `Target.merit`. One label's
    rows are often too few to choose by, so its precision is drawn towards that of all the labels
    at the same lead, unless its rows clearly speak against that.
    """
    wanted = target.min_precision or 0.0

    def by_lead(counts: HostArray) -> list[Outcome]:
        return [Outcome(*fields) for fields in counts.T.tolist()]

    def is_enough(seen: Outcome, flattered: Outcome, pooled: Outcome) -> bool:
        drawn = (seen.right + POOLED_ROWS * pooled.precision) / (
            seen.right + seen.wrong + POOLED_ROWS
        )
        return min(drawn, flattered.share_right) >= wanted and not target.is_refuted_by(seen)

    pooled, leads = by_lead(held_out.sum(axis=0)), []
    for sides in zip(held_out, trained, strict=True):
        enough = map(is_enough, *map(by_lead, sides), pooled)
        leads.append(next((lead for lead, is_so in enumerate(enough) if is_so), len(pooled) - 1))
    return leads


def _share_to_see(target: float, n_rows: float) -> float:
    """The share of so many rows whose lower bound, by Wilson, is the target less the tolerance."""
    floor = max(target - TOLERANCE, 0.0)
    return min(floor + Z * math.sqrt(floor * (1 - floor) / n_rows), 1.0)


def folds_needed(n_positives: float, n_folds: int = N_FOLDS) -> int:
    return min(math.ceil(ENOUGH_POSITIVES * n_folds / max(n_positives, 1)), n_folds)


def held_out_folds(
    engine: Engine, strata: Sequence[Rows], rarest: float, seed: int, n_folds: int = N_FOLDS
) -> list[Rows]:
    """Disjoint, equal parts of each stratum: all, unless the rarest label has rows to spare."""
    folds, left = [], engine.all_rows
    for k in range(folds_needed(rarest, n_folds)):
        shares = [left & stratum for stratum in strata]
        folds.append(engine.sample(shares, seed * n_folds + k, n_folds - k).stored())
        left -= folds[-1]
    return folds
