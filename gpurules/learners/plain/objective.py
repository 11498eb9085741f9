"""What one label's plain rules gain, and whether that is more than chance."""

from typing import NamedTuple

from gpurules.backends.arrays.logarithm import ln

WAYS_AN_ITEM = 8.0
"""An item can be plain or negated, in one of a few places."""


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


def naming_cost(n_items: int, size: int = 1) -> float:
    """The nats that it takes to name so many conditions in any order. Chance gains about that."""
    n_ways = WAYS_AN_ITEM * max(n_items, 1)
    # Stirling's lower bound stands in for the logarithm of the number of orders.
    return size * ln(n_ways / min(size, n_ways)) + size - 1


class Objective(NamedTuple):
    """Rows should be covered if their share of positives is above a threshold."""

    totals: Counts
    least_threshold: float
    follows_kappa: bool
    """Whether the threshold rises to that at which covering rows raises Cohen's kappa."""

    @property
    def base_rate(self) -> float:
        return self.totals.p / sum(self.totals)

    def threshold(self, covered: Counts) -> float:
        if not self.follows_kappa:
            return self.least_threshold
        rate, size = self.base_rate, sum(covered)
        kappa = 2 * (covered.p - rate * size) / (self.totals.p + size * (1 - 2 * rate))
        return max(self.least_threshold, rate + kappa * (0.5 - rate))

    def value(self, covered: Counts) -> float:
        return covered.p - self.threshold(covered) * sum(covered)

    def gain(self, before: Counts, after: Counts) -> float:
        """The positives that are gained, beyond the threshold's share of the rows that move."""
        moved = after.less(before)
        return moved.p - self.threshold(before) * sum(moved)

    def evidence(self, before: Counts, after: Counts) -> float:
        """The gain in nats, as far as the rows that move differ from those that they leave."""
        gain, moved = self.gain(before, after), after.less(before)
        strictness = max(self.threshold(before), 0.5)
        # A positive counts for at least a half, or no term could pay at a high threshold.
        nats_a_row = self._log_odds_ratio(after) * 0.5 / (1 - strictness)
        if min(moved) >= 0:
            # Laplace's two imagined rows keep a few lucky ones from passing a high threshold.
            gain += 1 - 2 * strictness
            return min(gain * nats_a_row, self.totals.less(before).information(moved))
        if max(moved) <= 0:
            return min(gain * nats_a_row, before.information(after))
        return gain * nats_a_row

    def _log_odds_ratio(self, covered: Counts) -> float:
        prior = self.base_rate, 1 - self.base_rate
        inside, outside = covered.plus(*prior), self.totals.less(covered).plus(*prior)
        return max(ln(inside.p / inside.n * outside.n / outside.p), 0.0)
