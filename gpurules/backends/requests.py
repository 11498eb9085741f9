"""What a learner can ask of the engine. Every reply is a few numbers.

Weights in replies are floats, but exact: their sums do not depend on the order. Requests of one
type and ``shape`` can share an operation.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.ranking import Ranking
from gpurules.backends.reductions.shortlist import Listing
from gpurules.backends.reductions.splits import SplitRules
from gpurules.backends.rows import Rows
from gpurules.backends.scores import Heuristic

OWN_WEIGHTS = 0


def gradients_of(label: int) -> int:
    """In place of OWN_WEIGHTS, once scores have started: the sizes of the label's gradients."""
    return 1 + label


class Weigh(NamedTuple):
    """The weight of each cover's rows in each group. Reply: a list a cover, a weight a group."""

    covers: Sequence[Rows]
    groups: Sequence[Rows]
    weights: int = OWN_WEIGHTS

    @property
    def shape(self) -> Hashable:
        return len(self.groups), self.weights == OWN_WEIGHTS


class WeighConjunctions(NamedTuple):
    """`Weigh`, for very many covers. Reply: an array ``[conjunctions, groups]``.

    It is quickest if those that differ only in their last condition are next to each other.
    """

    codes: HostArray
    """``[conjunctions, conditions]``, not empty; see `ItemCondition.from_code`."""
    groups: Sequence[Rows]

    @property
    def shape(self) -> Hashable:
        return id(self)


class Best(NamedTuple):
    """The best condition to add to a cover, under each heuristic. Reply: `Choice`."""

    cover: Rows
    positives: Rows
    heuristics: tuple[Heuristic, ...]
    weights: int = OWN_WEIGHTS

    @property
    def shape(self) -> Hashable:
        return self.weights == OWN_WEIGHTS, *[heuristic[:2] for heuristic in self.heuristics]


class Shortlist(NamedTuple):
    """The terms whose positives and negatives are most out of balance. Reply: `Candidate` list."""

    cover: Rows
    positives: Rows
    weights: int
    smoothing: float
    listing: Listing

    @property
    def shape(self) -> Hashable:
        return self.weights == OWN_WEIGHTS, self.listing.either_side


class Margins(NamedTuple):
    """Once scores have started: each class's own ``rows``, by how many points it has to spare.

    Reply: for each class, the weight of its positives at each margin, and of its negatives.
    Margins run from ``-LONGEST_LEAD`` to ``LONGEST_LEAD``, and a class is predicted from 1 on.
    """

    rows: Sequence[Rows]

    @property
    def shape(self) -> Hashable:
        return id(self)


class Page(NamedTuple):
    """The next few items of a ranking. Reply: a list, empty at the ranking's end."""

    ranking: Ranking
    start: int

    @property
    def shape(self) -> Hashable:
        return None


class BestSplit(NamedTuple):
    """The split that C4.5 makes of a cover. Reply: `Split`, or None if there is none to make."""

    cover: Rows
    rules: SplitRules

    @property
    def shape(self) -> Hashable:
        return self.rules


class Tabulate(NamedTuple):
    """The column or term that classifies best on its own, as 1R judges it.

    Reply: a list of class weights by item, for the term or for the column's items that have rows.
    The bins of a numeric column are joined into buckets, each under its first item.
    """

    min_bucket: float

    @property
    def shape(self) -> Hashable:
        return self.min_bucket


Request: TypeAlias = (
    Weigh | WeighConjunctions | Best | Shortlist | Margins | Page | BestSplit | Tabulate
)


class Split(NamedTuple):
    item: int
    """A term, the first item of a column of categories, or the last bin below a cut."""
    following: int
    """For a cut: the first bin above it that has rows of the cover."""


class Candidate(NamedTuple):
    """A condition, and the positives and negatives of the cover that it keeps."""

    condition: ItemCondition
    p: float
    n: float


class Choice(NamedTuple):
    """A cover's positives and negatives, and each heuristic's best candidate if it has any."""

    p: float
    n: float
    candidates: list[Candidate | None]
