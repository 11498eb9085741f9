"""A model on a small part of the rows, such as a sample, gets a store and masks of just those."""

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import Array, HostArray
from gpurules.backends.cuda.stores.store import Store


class Subset:
    """Its masks have the slots of the backend's, and are copied from them when they are needed."""

    def __init__(
        self, store: Store, weights: Array, values: Array, rows: Array, n_bytes: int
    ) -> None:
        """``rows`` is int64, and ``n_bytes`` is what `Store.row_bytes` gives for them."""
        self.rows, self.n_bytes = rows, n_bytes
        self.store, self.weights = store.of_rows(rows), store.device.xp.take(weights, rows)
        self.values = store.device.xp.take(values, rows) if values.size else values
        self.reserve(0)

    def reserve(self, n_slots: int) -> None:
        device, n_words = self.store.device, bits.word_count(self.store.n_rows)
        self.masks = device.empty((n_slots, n_words), device.xp.uint64)
        self._is_current = np.zeros(n_slots, np.bool_)

    def forget(self, slots: HostArray) -> None:
        """These masks have changed."""
        self._is_current[slots] = False

    def take_stale(self, literals: HostArray) -> HostArray:
        """The slots that the caller must `copy` before these literals are read."""
        slots: HostArray = np.unique(literals >> 1)
        slots = slots[~self._is_current[slots]]
        self._is_current[slots] = True
        return slots

    def copy(self, masks: Array, slots: Array) -> None:
        device, n_words = self.store.device, self.masks.shape[1]
        device.launch(
            "take_rows",
            device.grid_for(slots.size * n_words),
            *(masks, masks.shape[1], self.masks, n_words, 1),
            *(slots, slots.size, self.rows, self.store.n_rows),
        )
