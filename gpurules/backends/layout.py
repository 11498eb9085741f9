"""What each item stands for, as arrays that kernels can read."""

import numpy as np

from gpurules.backends.device import Device
from gpurules.backends.logarithm import ArrayLogarithm
from gpurules.backends.matrix import Run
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
