"""What all the backends on one device share: the masks, the weights, and subsets of the rows."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from gpurules.backends.arrays import bits, sampling
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel, Backend, Jobs, Layout, Reduction
from gpurules.backends.reference.additive import Counted, Scored, masks_of


class LocalBackend(Backend):
    """A backend on one device. A subclass holds the matrix, and adds the operations on it."""

    mask_growth = 4.0
    """The table of masks grows by this factor. Host memory is free until it is written to."""
    cells_a_pass = 2**20
    """How many counts are reduced at once. On a CPU they should fit the cache."""

    def __init__(
        self, matrix: ItemMatrix, labels: Labels, weights: Weights, device: Device
    ) -> None:
        self.device, self.xp = device, device.xp
        self.n_rows, self.n_items, self.n_classes = matrix.n_rows, matrix.n_items, labels.n_classes
        self.layout = Layout(device, matrix.n_items, matrix.runs)
        self.weights = device.upload(weights.units)
        self.values = device.upload(labels.values)
        classes = bits.from_members(HOST, labels.classes, labels.rows, self.n_classes, self.n_rows)
        self.masks = device.upload(np.vstack([bits.pack(HOST, weights.units > 0), classes]))

    def reserve(self, n_slots: int) -> None:
        held, n_words = self.masks.shape
        if n_slots > held:
            grown = self.device.zeros((int(n_slots * self.mask_growth), n_words), self.xp.uint64)
            grown[:held, :] = self.masks
            self.masks = grown

    def load(self, slot: int, mask: Array, holder: Device) -> None:
        self.masks[slot, :] = self.device.receive(mask, holder)

    def sample(
        self, slot: int, literals: tuple[int, ...], seed: int, one_in: int, before: int = 0
    ) -> None:
        drawn = sampling.stratified_sample(
            self.device, self._flags(*literals), seed, one_in, before
        )
        self.masks[slot, :] = bits.pack(self.device, drawn)

    def restrict(self, allowed: Array) -> None:
        self.layout.forms[...] *= allowed

    def reduce(self, jobs: Jobs, reduction: Reduction) -> Array:
        parts = jobs.parts(max(1, self.cells_a_pass // max(jobs.n_groups * self.n_items, 1)))
        return self.xp.concat(
            [reduction(self.layout, self.histogram(jobs.part(at)), at) for at in parts]
        )

    def fetch(self, results: Sequence[Array]) -> list[HostArray]:
        if self.device is HOST or len(results) == 1:
            return [self.device.download(result) for result in results]
        numbers = self.device.download(self.xp.concat([self.xp.reshape(r, (-1,)) for r in results]))
        parts = np.split(numbers, np.cumsum([result.size for result in results[:-1]]))
        return [part.reshape(result.shape) for part, result in zip(parts, results, strict=True)]

    def margins(self, model: AdditiveModel, step: int) -> Array:
        counted = Counted(self.device, self.masks, self.weights, self.values, model)
        return Scored(self.layout, self.masks, counted, model).margins(step)

    def weigh_items(self, job: Jobs, items: HostArray) -> Array:
        """The int64 ``[items, 2]`` counts of just these items, in one job with two groups."""
        device, histogram = self.device, self.histogram(job)
        at = histogram.places(device, device.upload(items.astype(np.int64)))
        return self.xp.take(histogram.padded_counts(device), at, axis=0)

    def _flags(self, *literals: int) -> Array:
        """Whether each row is in the literals' conjunction."""
        cover = self._conjunctions(np.array([literals], np.int32))[0, :]
        return bits.unpack(self.device, cover, self.n_rows)

    def _conjunctions(self, literals: HostArray) -> Array:
        """The mask of the conjunction of each line of literals."""
        result = self.masks[0:1, :]
        for column in literals.T:
            result = result & masks_of(self.device, self.masks, column)
        return result


class RowSubset:
    """A compact copy of a small part of the rows, such as a sample, to fit a model on.

    A subclass holds the matrix and the masks of just those rows. Its masks have the same slots as
    the backend's, and each is copied when a model first needs it. This class tracks which copies
    are up to date.
    """

    @staticmethod
    def pays_for(n_members: int, n_rows: int) -> bool:
        """Whether the members are at most half of the rows, where half may be rounded up."""
        return 0 < 2 * n_members <= n_rows + 1

    def reserve(self, n_slots: int) -> None:
        """Make room for this many masks. All of them must then be copied again."""
        self._is_current = np.zeros(n_slots, np.bool_)

    def forget(self, slots: HostArray) -> None:
        """Note that the backend's masks in these slots have changed."""
        self._is_current[slots[slots < len(self._is_current)]] = False

    def take_stale(self, *literals: HostArray) -> HostArray:
        """The slots that the caller must copy before these literals are read."""
        slots = np.concatenate(literals) >> 1
        stale: HostArray = np.unique(slots[~self._is_current[slots]])
        self._is_current[stale] = True
        return stale


Subset = TypeVar("Subset", bound=RowSubset)


def forget_in_subsets(by_literal: dict[int, Subset | None], slots: HostArray) -> None:
    """Drop the subsets whose rows were defined by one of these slots, and tell the others."""
    for literal, subset in list(by_literal.items()):
        if literal >> 1 in slots:
            del by_literal[literal]
        elif subset:
            subset.forget(slots)
