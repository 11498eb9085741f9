"""What each item stands for, as arrays that kernels can read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import Array, HostArray
from gpurules.backends.matrix import Run
from gpurules.backends.scores import ABOVE, ABSENT, AT_MOST, MISSING, PRESENT

NONE = -1


class Layout(NamedTuple):
    forms: Array
    """uint8 an item: the forms of condition that it offers. 0 for an item that is not allowed."""
    missing_item: Array
    """int32 an item: the item for a missing value in its column, or NONE."""
    first_bin: Array
    """int32 an item: the lowest bin of its column, or NONE if it is not a bin."""
    bin_runs: Array
    """int32 ``[columns, 2]``: where the bins of each ordered column start and stop."""

    @classmethod
    def of(
        cls, n_items: int, runs: tuple[Run, ...], upload: Callable[[HostArray], Array]
    ) -> "Layout":
        forms = np.full(n_items, PRESENT | ABSENT, np.uint8)
        missing_item = np.full(n_items, NONE, np.int32)
        first_bin = np.full(n_items, NONE, np.int32)
        for run in runs:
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
        arrays: list[HostArray] = [forms, missing_item, first_bin, bin_runs.reshape(-1, 2)]
        return cls(*map(upload, arrays))
