"""What all backends on one device share: the masks and the weights."""

from collections.abc import Sequence

import numpy as np

from gpurules.backends.arrays import bits, sampling
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Labels, Weights
from gpurules.backends.contract import AdditiveModel, Backend, Jobs, Layout, Reduction
from gpurules.backends.reference.additive import Counted, Scored, masks_of


class LocalBackend(Backend):
    """A subclass holds the matrix in its own way, and adds the operations that read it."""

    mask_growth = 4.0
    """On the host, memory costs nothing until it is written to."""
    cells_a_pass = 2**20
    """How many counts are reduced at once. Small on a CPU, so that they stay in its cache."""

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
        """int64 ``[items, 2]``: the histogram of just these items, in one two-sided job."""
        device, histogram = self.device, self.histogram(job)
        at = histogram.places(device, device.upload(items.astype(np.int64)))
        return self.xp.take(histogram.padded_counts(device), at, axis=0)

    def _flags(self, *literals: int) -> Array:
        """Whether each row is in the literals' conjunction."""
        cover = self._conjunctions(np.array([literals], np.int32))[0, :]
        return bits.unpack(self.device, cover, self.n_rows)

    def _conjunctions(self, literals: HostArray) -> Array:
        """A coverage mask for each line of literals."""
        result = self.masks[0:1, :]
        for column in literals.T:
            result = result & masks_of(self.device, self.masks, column)
        return result
