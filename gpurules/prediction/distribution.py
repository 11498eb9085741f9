"""How a model's scores and labels are distributed over some rows, which `drift` compares.

A row's score is a whole number of points. It is a regression model's total, the total of the second
of two classes less that of the first and without their offsets, or among more classes the winner's
lead over the next. Plain rules have no score, and neither have several labels a row.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.prediction.decisions import Additive, Decider
from gpurules.prediction.matching import Downloaded, Matched
from gpurules.prediction.points import has_two_sides, offset_for
from gpurules.rules import Model, checksums
from gpurules.rules.profile import ScoreProfile, rounded

N_BANDS = 10
SAMPLED_ROWS = 2**14
"""A fit on many rows counts the scores of a sample, which has at least this many rows."""


class Distribution:
    """Counts the scores and the labels of one block of rows after another."""

    def __init__(self, model: Model) -> None:
        self.model, self.scores = model, defaultdict[int, float](float)
        self.labels = np.zeros(len(model.answers))

    def add(self, decider: Decider, block: Matched, weights: HostArray | None = None) -> None:
        model, block = self.model, Downloaded(block)
        if model.label_form != "single":
            given = decider.choice(block)
            self.labels += given.sum(axis=0) if weights is None else weights @ given
            return
        if model.classes:
            self.labels += np.bincount(decider.choice(block), weights, len(self.labels))
        if isinstance(decider, Additive):
            scores, which = np.unique(self._scores(decider.totals(block)), return_inverse=True)
            for score, n in zip(scores.tolist(), np.bincount(which, weights).tolist(), strict=True):
                self.scores[score] += n

    def profile(self, total: float) -> ScoreProfile:
        scores = [(score, count / total) for score, count in sorted(self.scores.items())]
        return score_profile(self.model, scores, self.labels[: len(self.model.classes)] / total)

    def _scores(self, totals: HostArray) -> HostArray:
        if has_two_sides(self.model):
            offset = offset_for(self.model, self.model.classes[1])
            return np.asarray(totals[:, 1] - totals[:, 0] - offset)
        if totals.shape[1] == 1:
            return totals[:, 0]
        best = np.partition(totals, -2, axis=1)
        return np.asarray(best[:, -1] - best[:, -2])


def score_profile(
    model: Model, scores: Iterable[tuple[int, float]], labels: Iterable[float]
) -> ScoreProfile:
    """Build the profile. With two classes it keeps every score, so any threshold can be judged."""
    kept = [(int(score), float(share)) for score, share in scores if share]
    kept = kept if has_two_sides(model) else in_bands(kept)
    shares = tuple((score, rounded(share)) for score, share in kept)
    return ScoreProfile(_digest(model), shares, tuple(map(rounded, labels)))


def known_profile(model: Model) -> ScoreProfile | None:
    """Return the model's profile of its scores, unless its rules or points have changed since."""
    found = model.profile and model.profile.score
    is_whole = found and len(found.labels) == len(model.classes)
    return found if found and is_whole and found.digest == _digest(model) else None


def in_bands(scores: Iterable[tuple[int, float]]) -> list[tuple[int, float]]:
    """Merge scores into deciles, as far as ties allow.

    Returns each one's lowest score and share.
    """
    bands: dict[int, tuple[int, float]] = {}
    below = 0.0
    for score, share in scores:
        decile = min(int((below + share / 2) * N_BANDS), N_BANDS - 1)
        lowest, total = bands.get(decile, (score, 0.0))
        bands[decile], below = (lowest, total + share), below + share
    return list(bands.values())


def _digest(model: Model) -> str:
    """Hash all that decides a row's score and label, including the points, which checksums omit."""
    rules = model.rules + model.defaults
    parts = [(checksums.of_conditions(r), str(r.label), int(r.points)) for r in rules]
    leads = [int(model.lead_of(label)) for label in model.classes]
    return checksums.digest(ascii((parts, leads, float(model.scale))))
