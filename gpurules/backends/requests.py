"""What a learner can ask of the engine. Every reply is a few numbers.

Weights in replies are floats, but exact: their sums do not depend on the order. Requests of one
type and ``shape`` can share an operation.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.handles.additive import Additive, Masks
from gpurules.backends.handles.ranking import Ranking
from gpurules.backends.handles.rows import Rows
from gpurules.backends.reductions.gains import Prior, Sums
from gpurules.backends.reductions.splits import SplitRules
from gpurules.backends.scores import Heuristic


class Weigh(NamedTuple):
    """The weight of each cover's rows in each group. Reply: a list a cover, a weight a group."""

    covers: Sequence[Rows]
    groups: Sequence[Rows]

    @property
    def shape(self) -> Hashable:
        return len(self.groups)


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

    @property
    def shape(self) -> Hashable:
        return tuple(heuristic[:2] for heuristic in self.heuristics)


class Differentiate(NamedTuple):
    """A model's loss, and the gradient and curvature of each rule. Reply: `Derivatives`."""

    model: Additive
    width: int = 0
    """How many neighbouring rules make a block, within which overlaps are wanted too."""

    @property
    def shape(self) -> Hashable:
        return id(self)


class Propose(NamedTuple):
    """The conditions of highest gain to add to each parent. Reply: `Proposals`.

    See `BestGains`.
    """

    model: Additive
    parents: Sequence[tuple[int, Rows]]
    """Each an output and a cover."""
    size: int
    least: float
    against: bool
    prior: Prior
    least_weight: float = 0.0
    """A condition must keep at least this weight of its cover, and leave as much."""

    @property
    def shape(self) -> Hashable:
        return id(self)


class EvenSplits(NamedTuple):
    """The allowed conditions that divide the weight of some rows most evenly.

    Reply: a list of up to ``size`` `ItemCondition`, the most even first. None is negated, and each
    keeps some of the rows but not all. A column offers only one of its thresholds, and only one
    condition if the rows have just two of its values.
    """

    rows: Rows
    size: int

    @property
    def shape(self) -> Hashable:
        return id(self)


class ScreenPairs(NamedTuple):
    """Each output's ``size`` pairs of masks that interact most. Reply: `Pairs`.

    See `BestPairs`. It is quickest if the masks with the most rows come first.
    """

    model: Additive
    masks: Masks
    size: int

    @property
    def shape(self) -> Hashable:
        return id(self)


class Margins(NamedTuple):
    """A model's rows by their margin. Reply: ``[outputs, 2, margins]``; see `Backend.margins`."""

    model: Additive
    step: int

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


class Sketch(NamedTuple):
    """A sample of up to ``size`` distinct rows from each set. Reply: a `DistinctRows` for each."""

    sets: Sequence[Rows]
    size: int

    @property
    def shape(self) -> Hashable:
        return id(self)


class Entropies(NamedTuple):
    """The entropy of each span (start, stop) of items. Reply: nats; see `SpanEntropies`."""

    spans: Sequence[tuple[int, int]]

    @property
    def shape(self) -> Hashable:
        return id(self)


Request: TypeAlias = (
    Weigh
    | WeighConjunctions
    | Best
    | Differentiate
    | Propose
    | EvenSplits
    | ScreenPairs
    | Margins
    | Page
    | BestSplit
    | Tabulate
    | Sketch
    | Entropies
)


class Derivatives(NamedTuple):
    """Arrays with an element for each output, and then one for each rule."""

    loss: float
    """In nats."""
    gradients: HostArray
    curvatures: HostArray
    overlaps: HostArray
    """``[rules, width]``: the curvature of the rows that a rule shares with those of its block."""


class Proposals(NamedTuple):
    """Arrays with an element for each proposal, by parent and then by falling gain."""

    parent: HostArray
    item: HostArray
    negated: HostArray
    sums: Sums
    totals: Sums
    """Of its parent."""


class Pairs(NamedTuple):
    """Arrays with an element for each pair of masks, by output and then by falling gain."""

    output: HostArray
    first: HostArray
    second: HostArray
    """A place among the masks, after ``first``."""
    gain: HostArray
    """The `interaction_gain`, in nats."""


class DistinctRows(NamedTuple):
    """Arrays with an element for each sampled distinct row, which stands for all its equals."""

    hashes: HostArray
    weights: HostArray
    n_rows: HostArray
    n_distinct: float
    """The number of distinct rows in the set. It is estimated if the sample is full."""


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
