"""What one label's plain rules gain, and whether that is more than chance."""

from typing import NamedTuple

from gpurules.backends.logarithm import ln

LEAST_PENALTY, MOST_PENALTY = 0.002, 0.07
"""Of the loss without rules. On many rows a condition can be sure and still change nothing, and a
tiny class could never pay for naming one."""
PENALTY_IN_BUDGET = 0.5
WAYS_AN_ITEM = 8.0  # plain or negated, in one of a few places


class Counts(NamedTuple):
    """The weight of some positives and negatives."""

    p: float = 0.0
    n: float = 0.0

    def plus(self, p: float, n: float) -> "Counts":
        return Counts(self.p + p, self.n + n)

    def less(self, other: "Counts") -> "Counts":
        return self.plus(-other.p, -other.n)

    @property
    def loss(self) -> float:
        """The nats that it takes to tell which of the rows are the positives."""
        return sum(side * ln(sum(self) / side) for side in self if side > 0)

    def information(self, part: "Counts") -> float:
        """The nats that are saved by setting a part of the rows apart."""
        return self.loss - part.loss - self.less(part).loss


class Objective(NamedTuple):
    """Rows should be covered if their share of positives is above a threshold."""

    totals: Counts
    fixed_threshold: float | None

    @property
    def base_rate(self) -> float:
        return self.totals.p / sum(self.totals)

    def kappa(self, covered: Counts) -> float:
        rate, size = self.base_rate, sum(covered)
        return 2 * (covered.p - rate * size) / (self.totals.p + size * (1 - 2 * rate))

    def threshold(self, covered: Counts) -> float:
        """Unless it is fixed, that at which covering rows begins to raise Cohen's kappa.

        It is a half for even classes, as for accuracy, and about half of F1 for a rare one.
        """
        if self.fixed_threshold is not None:
            return self.fixed_threshold
        return self.base_rate + self.kappa(covered) * (0.5 - self.base_rate)

    def value(self, covered: Counts) -> float:
        return covered.p - self.threshold(covered) * sum(covered)

    def gain(self, before: Counts, after: Counts) -> float:
        """In rows."""
        moved = after.less(before)
        return moved.p - self.threshold(before) * sum(moved)

    def evidence(self, before: Counts, after: Counts) -> float:
        """The gain in nats, as far as the rows that move differ from those that they leave."""
        nats = self.gain(before, after) * self._log_odds_ratio(after)
        if min(after.less(before)) >= 0:
            return min(nats, self.totals.less(before).information(after.less(before)))
        if min(before.less(after)) >= 0:
            return min(nats, before.information(after))
        return nats

    def penalty(self, n_items: int) -> float:
        """The nats that it takes to name a condition, which is about what chance can gain."""
        loss = self.totals.loss
        return min(
            max(ln(WAYS_AN_ITEM * max(n_items, 1)), LEAST_PENALTY * loss), MOST_PENALTY * loss
        )

    def _log_odds_ratio(self, covered: Counts) -> float:
        rate = self.base_rate
        inside, outside = (own.plus(rate, 1 - rate) for own in (covered, self.totals.less(covered)))
        return max(ln(inside.p / inside.n * outside.n / outside.p), 0.0)
