"""The operations that a backend implements, and the arrays that it exchanges with the engine.

A backend keeps masks of rows in numbered slots. A *literal* is ``2 * slot`` for a mask, or ``2 *
slot + 1`` for its complement. Slot 0 holds every row of positive weight and is part of every
conjunction, so the literal 0 pads a list of literals. Slots 1 to K hold the classes.

A *cover* is the set of rows in a conjunction of literals, and a *job* is a cover to be counted. An
*entry* is one item of one row. A *line* is a row of a small table, since "row" always means a row
of the data. The *curvature* of a row is the diagonal of its loss's Hessian.

A backend only adds integers. Its sums therefore do not depend on their order, and the sums of
separate shards of rows can be added up.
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
    """The facts about each item that a reduction needs, as arrays on the device."""

    def __init__(self, device: Device, n_items: int, runs: tuple[Run, ...]) -> None:
        forms = np.full(n_items, PRESENT | ABSENT, np.uint8)
        missing_item = np.full(n_items, NONE, np.int32)
        first_bin = np.full(n_items, NONE, np.int32)
        self.in_run = np.zeros(n_items, bool)
        """Whether each item belongs to a table column. This array stays on the host."""
        for run in runs:
            self.in_run[run.start : run.stop] = True
            known = slice(run.start, run.known_stop)
            if run.has_missing:
                forms[run.known_stop] = MISSING
                missing_item[known] = run.known_stop
            if run.ordered and run.known_stop > run.start:
                # A bin offers "up to this bin" and "from this bin on", unless that is all bins.
                forms[known] = 0
                forms[run.start : run.known_stop - 1] |= AT_MOST
                forms[run.start + 1 : run.known_stop] |= ABOVE
                first_bin[known] = run.start
        bin_runs = np.array([(r.start, r.known_stop) for r in runs if r.ordered], np.int32)
        self.device, self.n_items, self.runs = device, n_items, runs
        self.ln = ArrayLogarithm(device)
        self.forms = device.upload(forms)
        """The forms of condition that each item offers, as uint8 bits. A forbidden item has 0."""
        self.missing_item = device.upload(missing_item)
        """For each item, the int32 item for a missing value in its column, or NONE."""
        self.first_bin = device.upload(first_bin)
        """For each item, the int32 lowest bin of its column, or NONE if it is not a bin."""
        self.bin_runs = device.upload(bin_runs.reshape(-1, 2))
        """Where the bins of each ordered column start and stop, as int32 ``[columns, 2]``."""


LONGEST_MARGIN = 511

Pending: TypeAlias = Any
"""A result that is still on the device. `Backend.fetch` turns it into a 2-D int64 array."""


class Jobs(NamedTuple):
    """A batch of covers to count, each split into the same number of disjoint groups of rows."""

    table: HostArray
    """An int32 line for each job: the literal of each group, and then those of the cover."""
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
    """Rules whose points add up to each row's score in each *output*, which is a class or a label.

    The arrays are int32. A row's gradient, curvature and loss are multiplied by its weight, and
    ``shift`` low bits are then dropped from their absolute values. They are 0 outside the output's
    ``rows``.
    """

    loss: int
    """The index of the loss in `LOSSES`."""
    shift: int
    truth: HostArray
    """The literal of each output's positives. The other rows have a target of 0."""
    rows: HostArray
    """The literal of the rows that count in each output."""
    start: HostArray
    """The intercept of each output."""
    rules: HostArray
    """A line (output, literal) for each rule, sorted by output."""
    points: HostArray
    key: int
    """Models with the same key have the same rules, so a backend may cache the rules' rows."""

    @property
    def shared_rows(self) -> int | None:
        """The literal of the rows that count, if it is the same for every output."""
        return int(self.rows[0]) if (self.rows == self.rows[0]).all() else None

    @property
    def literals(self) -> HostArray:
        """The literals of all the masks that the model reads."""
        return np.concatenate([[0], self.truth, self.rows, self.rules[:, 1]])

    def output_table(self) -> HostArray:
        """An int64 line (truth, rows, start, first rule) for each output, as kernels read it.

        One more line marks the end of the last output's rules.
        """
        table = np.zeros((len(self.start) + 1, 4), np.int64)
        table[:-1, :3] = np.column_stack([self.truth, self.rows, self.start])
        table[:, 3] = np.searchsorted(self.rules[:, 0], np.arange(len(table)))
        return table


class Histogram(NamedTuple):
    """Per-item counts of a batch of jobs, sorted by job and then item.

    Items that a cover does not touch may be left out or be there with zeros.
    """

    job: Array
    item: Array
    counts: Array
    """The counts of each item, as int64 ``[len(item), n_groups]``."""
    totals: Array
    """The weight of each cover's groups, as int64 ``[n_jobs, n_groups]``."""

    def places(self, device: Device, items: Array) -> Array:
        """The index of each item in the histogram of one job, or ``len(item)`` if it is absent."""
        xp = device.xp
        listed = xp.concat([self.item, device.full(1, 2**62, xp.int64)])
        at = xp.searchsorted(listed, items)
        return xp.where(listed[at] == items, at, self.item.shape[0])

    def padded_counts(self, device: Device) -> Array:
        """The counts with a last line of zeros, which stands for the items that are absent."""
        zeros = device.zeros((1, self.counts.shape[1]), device.xp.int64)
        return device.xp.concat([self.counts, zeros])


class Reduction(Protocol):
    def __call__(self, layout: Layout, histogram: Histogram, jobs: slice, /) -> Array:
        """Turn the histogram of these jobs of the batch into the int64 lines of a result."""


class PairReduction(Protocol):
    def __call__(self, device: Device, sums: Array, /) -> Array:
        """Turn the sums of `Backend.reduce_pairs` into the int64 lines of a result."""


class Backend(Protocol):
    """Operations take effect in the order of their calls. They take int32 tables on the host."""

    name: str
    device: Device
    layout: Layout
    n_rows: int
    """The most rows that one device holds."""
    n_classes: int
    mask_bytes: int = 2**26
    """Roughly how many bytes the masks of one step may take, where the engine can choose."""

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
        """Sum the weights of each cover's rows in each group, as ``[jobs, groups]``."""

    def histogram(self, jobs: Jobs) -> Histogram:
        """For each cover, item and group, sum the weights of the rows that have the item."""

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Pending:
        """Apply a reduction to the jobs' histogram. A backend may fuse it with the counting."""

    def derivatives(self, model: AdditiveModel, width: int) -> Pending:
        """Sum the gradients and curvatures of each output and of each rule.

        The result is ``[outputs + rules, 3 + width]``, and the third number of an output is its
        loss. The rules lie in blocks of ``width``. A rule's line ends with its *overlaps*: the
        curvature of the rows that it shares with each rule of its block that has the same output.
        All other numbers are 0.
        """

    def reduce_gradients(
        self, model: AdditiveModel, covers: HostArray, reduction: Reduction
    ) -> Pending:
        """Apply a reduction to histograms of gradients.

        Each line of ``covers`` is (output, literals...), and is limited to the rows that count in
        its output. The four groups of the histogram are the gradient, the curvature, the weight of
        the positives, and the weight of all the rows.
        """

    def reduce_pairs(
        self,
        model: AdditiveModel,
        outputs: HostArray,
        literals: HostArray,
        reduction: PairReduction,
    ) -> Pending:
        """Apply a reduction to the sums over each pair of masks, a few outputs at a time.

        The sums are int64 ``[outputs, 2, literals, literals]``: the gradient and the curvature of
        the rows that two masks share. Above the diagonal they are 0.
        """

    def margins(self, model: AdditiveModel, step: int) -> Pending:
        """Make a histogram of each output's margins, in whole steps of score.

        Each output has two lines of weights, for its positives and for its other rows. There is a
        column for each margin from ``-LONGEST_MARGIN`` to ``LONGEST_MARGIN``. The output is
        predicted for the rows with a margin of at least 1.
        """

    def sketch(self, literals: HostArray, size: int) -> Pending:
        """Make the `sampling.sketch` of each mask's distinct rows, as ``[literals * size, 3]``."""

    def row_minima(self, literal: int, keys: Array) -> Array:
        """Flag each key that is the lowest among the items of some row of a mask.

        ``keys`` has an int32 for each item, and the flags are uint8 ``[n_items + 1]``. An item
        without a key has ``n_items``, whose flag means nothing.
        """

    def fetch(self, results: Sequence[Pending]) -> list[HostArray]:
        """Bring the results to the host, by one download or round trip."""

    def close(self) -> None:
        """Release the memory and threads that the garbage collector would not."""
        return
