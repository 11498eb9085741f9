"""Groups of arguments that several kernels share. A *line* is one group of one job."""

from typing import NamedTuple

from gpurules.backends.arrays.device import Array
from gpurules.backends.contract import Jobs
from gpurules.backends.cuda.device import CudaDevice


class Lines(NamedTuple):
    """The rows of each line."""

    masks: Array
    n_words: int
    table: Array
    width: int
    n_groups: int
    n_lines: int

    @classmethod
    def of(cls, masks: Array, jobs: Jobs, table: Array) -> "Lines":
        """``table`` is that of the jobs, on the device."""
        n_jobs, width = jobs.table.shape
        return cls(masks, masks.shape[1], table, width, jobs.n_groups, n_jobs * jobs.n_groups)

    def grid(self, device: CudaDevice) -> int:
        """For ``for_each_word`` in masks.cu."""
        return device.grid_for(self.n_lines * 32 * -(-self.n_words // 32))


class Amounts(NamedTuple):
    """What a row adds to a line: its four sums in the line's output or, with none, its weight."""

    weights: Array
    derived: Array
    n_outputs: int
    output_of: Array

    @property
    def n_sums(self) -> int:
        return 4 if self.n_outputs else 1


class Touched(NamedTuple):
    """Where a batch has left counts: see ``for_each_touched`` in count.cu."""

    entries: Array
    pieces: Array
    capacity: int
    sizes: Array
    """int64 ``[lines + 1, 3]``: see ``Size`` in count.cu."""
    subwarp: int
