"""What a backend must do, and the plain arrays that pass between it and the engine.

A backend keeps masks of rows in numbered slots. A *literal* is ``2 * slot`` for a mask, or
``2 * slot + 1`` for its complement. Slot 0 holds every row of positive weight and is part of
every conjunction, so the literal 0 pads a list of literals. Slots 1 to K hold the classes.

A backend only adds integers, so its sums do not depend on their order, and those of separate rows
add up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpurules.backends.arrays.device import Array, Device, HostArray
from gpurules.backends.arrays.logarithm import ArrayLogarithm
from gpurules.backends.arrays.matrix import Run
from gpurules.backends.scores import ABOVE, ABSENT, AT_MOST, MISSING, PRESENT

NONE = -1


class Layout:
    def __init__(self, device: Device, n_items: int, runs: tuple[Run, ...]) -> None:
        forms = np.full(n_items, PRESENT | ABSENT, np.uint8)
        missing_item = np.full(n_items, NONE, np.int32)
        first_bin = np.full(n_items, NONE, np.int32)
        self.in_run = np.zeros(n_items, bool)
        """On the host: whether an item belongs to a table column."""
        for run in runs:
            self.in_run[run.start : run.stop] = True
            known = slice(run.start, run.known_stop)
            if run.has_missing:
                forms[run.known_stop] = MISSING
                missing_item[known] = run.known_stop
            if run.ordered and run.known_stop > run.start:
                # A bin offers "up to this one" and "from this one on", unless that is all bins.
                forms[known] = 0
                forms[run.start : run.known_stop - 1] |= AT_MOST
                forms[run.start + 1 : run.known_stop] |= ABOVE
                first_bin[known] = run.start
        bin_runs = np.array([(r.start, r.known_stop) for r in runs if r.ordered], np.int32)
        self.device, self.n_items, self.runs = device, n_items, runs
        self.ln = ArrayLogarithm(device)
        self.forms = device.upload(forms)
        """uint8 an item: the forms of condition that it offers. 0 if it is not allowed."""
        self.missing_item = device.upload(missing_item)
        """int32 an item: the item for a missing value in its column, or NONE."""
        self.first_bin = device.upload(first_bin)
        """int32 an item: the lowest bin of its column, or NONE if it is not a bin."""
        self.bin_runs = device.upload(bin_runs.reshape(-1, 2))
        """int32 ``[columns, 2]``: where the bins of each ordered column start and stop."""


LONGEST_MARGIN = 511

Pending: TypeAlias = Any
"""A 2-D int64 array on the device, or whatever else the backend's `fetch` turns into one."""


class Jobs(NamedTuple):
    """A batch of covers to count, each split into the same number of disjoint groups of rows."""

    table: HostArray
    """int32, a line a job: a literal a group, then the cover's literals."""
    n_groups: int

    @property
    def groups(self) -> HostArray:
        return self.table[:, : self.n_groups]

    @property
    def covers(self) -> HostArray:
        return self.table[:, self.n_groups :]

    def part(self, lines: slice | list[int]) -> "Jobs":
        return Jobs(self.table[lines], self.n_groups)

    def parts(self, size: int) -> list[slice]:
        return [slice(first, first + size) for first in range(0, len(self.table), size)]


class AdditiveModel(NamedTuple):
    """Rules whose points add up to each row's score in each *output*: a class, or a label.

    The arrays are int32. A row's gradient, curvature and loss are multiplied by its weight, and
    their sizes lose ``shift`` low bits. They are 0 outside the output's ``rows``.
    """

    loss: int
    """A place in `LOSSES`."""
    shift: int
    truth: HostArray
    """A literal an output: its positives. The other rows have a target of 0."""
    rows: HostArray
    """A literal an output: the rows that count."""
    start: HostArray
    """The score of each output before any rule."""
    rules: HostArray
    """A line (output, literal) a rule, by rising output."""
    points: HostArray
    key: int
    """Models of one key have the same rules with the same rows, so a backend may keep those."""


class Histogram(NamedTuple):
    """Per-item counts of a batch of jobs, sorted by job and then item.

    Items that a cover does not touch may be left out or be there with zeros.
    """

    job: Array
    item: Array
    counts: Array
    """int64 ``[len(item), n_groups]``."""
    totals: Array
    """int64 ``[n_jobs, n_groups]``: the weight of each cover's groups."""

    def places(self, device: Device, items: Array) -> Array:
        """Where some items are in the histogram of one job; ``len(item)`` for one that it lacks."""
        xp = device.xp
        listed = xp.concat([self.item, device.full(1, 2**62, xp.int64)])
        at = xp.searchsorted(listed, items)
        return xp.where(listed[at] == items, at, self.item.shape[0])

    def padded_counts(self, device: Device) -> Array:
        """With a last line of zeros, which stands for the items that the histogram lacks."""
        zeros = device.zeros((1, self.counts.shape[1]), device.xp.int64)
        return device.xp.concat([self.counts, zeros])


class Reduction(Protocol):
    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice, /) -> Array:
        """The int64 lines of a result, from the histogram of those jobs of the batch."""


class PairReduction(Protocol):
    def __call__(self, device: Device, sums: Array, /) -> Array:
        """The int64 lines of a result, from some outputs' sums: see `Backend.reduce_pairs`."""


class Backend(Protocol):
    """Operations take effect in the order of their calls. Tables are int32, on the host."""

    name: str
    device: Device
    layout: Layout
    n_rows: int
    """The most rows that one device holds."""
    n_classes: int
    mask_bytes: int = 2**26
    """About how much the masks of one step may take, where the engine has the choice."""

    def reserve(self, n_slots: int) -> None:
        """Make room for this many masks."""

    def mark(self, ranges: HostArray) -> None:
        """For each line (slot, start, stop): store the rows that have an item in that range."""

    def combine(self, program: HostArray) -> None:
        """For each line (slot, literals...), in order: store the literals' conjunction."""

    def load(self, slot: int, mask: Array, holder: Device) -> None:
        """Store a mask that was made elsewhere."""

    def sample(self, slot: int, literals: tuple[int, ...], seed: int, one_in: int) -> None:
        """Store the `sampling.stratified_sample` of a cover's rows."""

    def restrict(self, allowed: Array) -> None:
        """From now on, only the items that this uint8 array flags offer conditions."""

    def weigh(self, jobs: Jobs) -> Pending:
        """``[jobs, groups]``: the weight of each cover's rows in each group."""

    def histogram(self, jobs: Jobs) -> Histogram:
        """For each cover and item: the weight of the rows that have the item, by group."""

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Pending:
        """The reduction of the jobs' histogram. A backend may fuse one it knows with counting."""

    def derivatives(self, model: AdditiveModel, width: int) -> Pending:
        """``[outputs + rules, 3 + width]``: the summed gradient and curvature of each.

        An output's third number is its loss. The rules lie in blocks of ``width``, and a rule's
        line ends with the curvature of the rows that it shares with each rule of its block, if
        that has the same output. All other numbers are 0.
        """

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Pending:
        """`reduce`, for lines (output, literals...), each among its output's rows.

        The groups of the histogram are the gradient, the curvature, the weight of the positives,
        and the weight of all.
        """

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> Pending:
        """The reduction of the sums over each pair of masks, for some of the outputs at a time.

        They are int64 ``[outputs, 2, literals, literals]``: the gradient and the curvature of the
        rows that two masks share. Above the diagonal they are 0.
        """

    def margins(self, model: AdditiveModel, step: int) -> Pending:
        """The weight of each output's rows, by how many whole steps of score they have to spare.

        There are two lines an output, for its positives and the others, and a column for each
        margin from ``-LONGEST_MARGIN`` to ``LONGEST_MARGIN``. It is predicted from 1 on.
        """

    def sketch(self, literals: HostArray, size: int) -> Pending:
        """``[literals * size, 3]``: the `sketches.sketch` of each mask's distinct rows."""

    def row_minima(self, literal: int, keys: Array) -> Array:
        """uint8 ``[n_items + 1]``: which keys are the lowest among the items of some row of a mask.

        ``keys`` is int32 an item. The key ``n_items`` stands for none, and its flag means nothing.
        """

    def fetch(self, results: Sequence[Pending]) -> list[HostArray]:
        """The results on the host, by one download or round trip."""

    def close(self) -> None:
        """Give back what the garbage collector would not."""
        return
