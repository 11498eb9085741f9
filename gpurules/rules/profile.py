"""What a model remembers of its training data, to tell whether new data is like it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gpurules.rules.checksums import digest, of_conditions
from gpurules.rules.conditions import Condition
from gpurules.rules.rule import NO_LABEL, Rule

FEWEST_ROWS = 5
"""A category in fewer rows could point to a person, so not even its digest is kept."""
MOST_CATEGORIES = 256


@dataclass(frozen=True)
class ColumnProfile:
    """How a column's values were distributed in training."""

    missing: float
    """The share of the rows that had no value."""
    categories: Mapping[str, float] = field(default_factory=dict)
    """The share of each category that is common or that the rules test, by its digest."""
    rare: float | None = None
    """The share of all other categories. It is None if there are no categories, or too many."""

    @classmethod
    def of_categories(
        cls, missing: float, shares: Mapping[str, float], tested: Collection[str], n_rows: int
    ) -> "ColumnProfile":
        few = len(shares) <= MOST_CATEGORIES
        kept = {
            category: share
            for category, share in shares.items()
            if share and (category in tested or (few and round(share * n_rows) >= FEWEST_ROWS))
        }
        rare = rounded(sum(share for c, share in shares.items() if c not in kept)) if few else None
        by_digest = sorted((digest(category), rounded(share)) for category, share in kept.items())
        return cls(rounded(missing), dict(by_digest), rare)

    def share_of(self, category: str) -> float | None:
        return self.categories.get(digest(category))


@dataclass(frozen=True)
class ScoreProfile:
    """How a model scored and labelled the rows: see `prediction.distribution`."""

    digest: str
    """The digest of the rules and points. If they change, these shares no longer hold."""
    scores: tuple[tuple[int, float], ...]
    """Rising scores in points, each with the share of the rows from it up to the next."""
    labels: tuple[float, ...]
    """The share of the rows that got each class."""


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: Mapping[str, ColumnProfile]
    """The profile of each column that the rules test."""
    rules: Mapping[str, float] = field(default_factory=dict)
    """The share of the rows that each rule matches, by the digest of its conditions.

    It is empty if the rules' counts already give those shares.
    """
    bins: Mapping[str, tuple[float, float | None]] = field(default_factory=dict)
    """The share of the rows in each line of the scorecard and their mean target, by `bin_key`.

    With two classes, the mean is the rate of the second. It is None where it is not known.
    """
    score: ScoreProfile | None = None


def bin_key(conditions: tuple[Condition, ...]) -> str:
    return of_conditions(Rule(conditions, NO_LABEL))


def rounded(share: float) -> float:
    return min(float(f"{share:.6g}"), 1.0)
