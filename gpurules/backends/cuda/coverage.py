"""The rows that rules match, kept as bits on a GPU, since listing them would wait for it."""

from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.cuda.device import CudaDevice


class Coverage(NamedTuple):
    """``covers[k]`` is the mask of rule number ``rules[k]``."""

    device: CudaDevice
    n_rows: int
    covers: Array
    rules: HostArray

    def tally(
        self, columns: HostArray, n_columns: int, values: HostArray, highest: bool = False
    ) -> Array:
        """See `Matches.tally`."""
        device, lines = self.device, np.argsort(columns[self.rules])
        firsts = np.searchsorted(columns[self.rules[lines]], np.arange(n_columns + 1))
        firsts, on_device = device.upload_tables(firsts, lines)
        results = device.empty((self.n_rows, n_columns), device.xp.int64)
        rules = (firsts, n_columns, on_device, device.upload(values[self.rules[lines]]))
        covers = (self.covers, self.covers.shape[1], self.n_rows)
        device.launch("tally", device.grid_for(results.size), *covers, *rules, highest, results)
        return results
