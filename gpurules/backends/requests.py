"""The requests that a learner can send to the engine, and their replies.

Every reply is a few numbers. Its weights are floats, but exact ones, so their sums do not depend on
the order. Requests of one type and ``shape`` share an operation of the backend.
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
    """The weight of each cover's rows in each group.

    Reply: for each cover, a list with the weight of each group.
    """

    covers: Sequence[Rows]
    groups: Sequence[Rows]

    @property
    def shape(self) -> Hashable:
        return len(self.groups)


class WeighConjunctions(NamedTuple):
    """`Weigh`, for very many covers. Reply: an array ``[conjunctions, groups]``.

    It is quickest if conjunctions that differ only in their last condition are next to each other.
    """

    codes: HostArray
    """A non-empty ``[conjunctions, conditions]``. See `ItemCondition.from_code`."""
    groups: Sequence[Rows]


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
    """The number of neighbouring rules in a block. The reply has the overlaps within each."""


class Propose(NamedTuple):
    """The conditions of highest gain to add to each parent. Reply: `Proposals`.

    `BestGains` describes the settings, and which conditions compete.
    """

    model: Additive
    parents: Sequence[tuple[int, Rows]]
    """Each parent is an output and a cover."""
    size: int
    least: float
    against: bool
    prior: Prior
    least_weight: float = 0.0
    """A condition must keep at least this weight of its cover, and leave as much."""


class EvenSplits(NamedTuple):
    """The allowed conditions that divide the weight of some rows most evenly.

    Reply: a list of up to ``size`` `ItemCondition`, the most even first. None is negated, and each
    keeps some of the rows but not all. A column offers only one of its thresholds, and only one
    condition if the rows have just two of its values.
    """

    rows: Rows
    size: int


class ScreenPairs(NamedTuple):
    """Each output's ``size`` pairs of masks that interact most. Reply: `Pairs`.

    See `BestPairs`. It is quickest if the masks with the most rows come first.
    """

    model: Additive
    masks: Masks
    size: int


class Margins(NamedTuple):
    """A histogram of a model's margins. Reply: ``[outputs, 2, margins]``; see `Backend.margins`."""

    model: Additive
    step: int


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


class Entropies(NamedTuple):
    """The entropy of each span (start, stop) of items. Reply: nats; see `SpanEntropies`."""

    spans: Sequence[tuple[int, int]]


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


def shape_of(request: Request) -> Hashable:
    """A request that defines no ``shape`` shares its operation with no other."""
    return getattr(request, "shape", id(request))


class Derivatives(NamedTuple):
    """The gradients and curvatures have an element for each output, and then for each rule."""

    loss: float
    """The model's total loss, in nats."""
    gradients: HostArray
    curvatures: HostArray
    overlaps: HostArray
    """``[rules, width]``: the curvature of the rows that a rule shares with those of its block."""


class Proposals(NamedTuple):
    """Arrays with an element for each proposal, sorted by parent and then by falling gain."""

    parent: HostArray
    item: HostArray
    negated: HostArray
    sums: Sums
    totals: Sums
    """The sums over all the rows of the proposal's parent."""


class Pairs(NamedTuple):
    """Arrays with an element for each pair of masks, sorted by output and then by falling gain."""

    output: HostArray
    first: HostArray
    second: HostArray
    """Both are indices into the masks, and ``second`` is the larger."""
    gain: HostArray
    """The `interaction_gain`, in nats."""


class DistinctRows(NamedTuple):
    """Arrays with an element for each sampled distinct row, which stands for all its copies."""

    hashes: HostArray
    weights: HostArray
    n_rows: HostArray
    n_distinct: float
    """The number of distinct rows in the set. It is estimated if the sample is full."""


class Split(NamedTuple):
    item: int
    """A term, the first item of a column of categories, or the last bin below a cut."""
    following: int
    """For a cut, this is the first bin above it that has rows of the cover."""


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
