"""Generated corpora of any size, the same on every device.

Terms follow Zipf's law, document lengths are log-normal, and each class has a topic. Each class
also has planted rules, ``a AND b AND NOT c``: every document satisfies one of its own class's,
and many hold a decoy, which is all three terms of another rule, or one alone. Last, some labels
are drawn again at random.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.arrays.sampling import mix

RULES_A_CLASS = 3
TOPICAL_SHARE = 0.25
ROWS_PER_CHUNK = 2048
QUANTILE_BITS = 16
NO_TERM = -1


@dataclass(frozen=True)
class Corpus:
    matrix: ItemMatrix
    labels: HostArray
    planted: HostArray
    """``[classes, rules, 3]``: the terms a, b and c of each rule."""

    def to_scipy(self) -> Any:
        matrix = self.matrix
        offsets, items = (HOST.receive(a, matrix.device) for a in (matrix.offsets, matrix.items))
        if matrix.n_entries < 2**31:
            offsets = offsets.astype(np.int32)  # Otherwise SciPy would widen the items to match.
        data = np.ones(matrix.n_entries, np.bool_)
        return scipy.sparse.csr_array((data, items, offsets), (matrix.n_rows, matrix.n_items))


def generate(
    n_entries: int,
    n_terms: int,
    n_classes: int,
    *,
    mean_length: int = 120,
    noise: float = 0.01,
    seed: int = 0,
    device: Device = HOST,
) -> Corpus:
    """Generate as many documents as fit in ``n_entries``, with little memory beyond the result."""
    with device.active():
        writer = _Writer(n_terms, n_classes, mean_length, seed, device)
        items = device.zeros(n_entries, device.xp.int32)
        ends, classes, n_filled = [np.zeros(1, np.int64)], [], 0
        for chunk in itertools.count():
            chunk_classes, chunk_ends, chunk_items = writer.chunk(
                np.random.default_rng([seed, chunk])
            )
            n_rows = int(np.searchsorted(chunk_ends, n_entries - n_filled, side="right"))
            size = int(chunk_ends[n_rows - 1]) if n_rows else 0
            items[n_filled : n_filled + size] = chunk_items[:size]
            ends.append(n_filled + chunk_ends[:n_rows])
            classes.append(chunk_classes[:n_rows])
            n_filled += size
            if n_rows < ROWS_PER_CHUNK:
                break
        offsets = device.upload(np.concatenate(ends))
    labels, rng = np.concatenate(classes), np.random.default_rng(seed + 1)
    noisy = rng.random(len(labels)) < noise
    labels[noisy] = rng.integers(n_classes, size=np.count_nonzero(noisy))
    matrix = ItemMatrix(offsets, items[:n_filled], n_terms, device=device)
    return Corpus(matrix, labels, writer.planted)


class _Writer:
    """Draws each document's class, length and rules on the host, and its words on the device."""

    def __init__(
        self, n_terms: int, n_classes: int, mean_length: int, seed: int, device: Device
    ) -> None:
        n_planted = 3 * RULES_A_CLASS * n_classes
        if n_terms <= n_planted:
            raise ValueError(f"{n_classes} classes need more than {n_planted} terms")
        self.mean_length, self.device = mean_length, device
        # As in a real vocabulary, a term's number says nothing about its frequency.
        terms = np.random.default_rng(seed).permutation(n_terms)
        self.planted = terms[:n_planted].reshape(n_classes, RULES_A_CLASS, 3)
        self.n_ranks = n_terms - n_planted
        self.term_of_rank = device.upload(terms[n_planted:])
        quantiles = np.geomspace(1, self.n_ranks + 1, 2**QUANTILE_BITS + 1).astype(np.int64) - 1
        self.first_rank = device.upload(quantiles[:-1])
        self.n_ranks_of = device.upload(np.maximum(np.diff(quantiles), 1))

    def chunk(self, rng: np.random.Generator) -> tuple[HostArray, HostArray, Array]:
        """Draw documents, and return their classes, end offsets and sorted distinct terms."""
        device, xp = self.device, self.device.xp
        classes = rng.integers(len(self.planted), size=ROWS_PER_CHUNK)
        keys = [self._word_keys(rng, classes), device.upload(self._planted_keys(rng, classes))]
        key = xp.sort(xp.concat(keys), stable=False)
        key = xp.concat([key[:1], key[1:][key[1:] != key[:-1]]])
        ends = xp.searchsorted(key, (device.arange(ROWS_PER_CHUNK) + 1) << 32)
        return classes, device.download(ends), xp.astype(key & 0xFFFFFFFF, xp.int32)

    def _word_keys(self, rng: np.random.Generator, classes: HostArray) -> Array:
        """Draw the ordinary words, each as the key ``row << 32 | term``."""
        device, xp = self.device, self.device.xp
        lengths = rng.lognormal(math.log(self.mean_length) - 0.5, 1, ROWS_PER_CHUNK).astype(
            np.int64
        )
        row = xp.repeat(device.arange(ROWS_PER_CHUNK), device.upload(lengths))
        # Hashes serve as random numbers, since NumPy's and CuPy's generators differ.
        numbers = device.arange(row.shape[0]) + int(rng.integers(2**62))
        random = xp.astype(mix(xp.astype(numbers, xp.uint64)) >> 1, xp.int64)
        quantile = random & 2**QUANTILE_BITS - 1
        rank = self.first_rank[quantile] + (random >> 32) % self.n_ranks_of[quantile]
        # A topic's words follow Zipf's law too, but start at another rank for each class.
        topic = device.upload((classes + 1) * self.n_ranks // (len(self.planted) + 1))[row]
        is_topical = random >> QUANTILE_BITS & 0xFFFF < int(TOPICAL_SHARE * 0x10000)
        rank = xp.where(is_topical, (rank + topic) % self.n_ranks, rank)
        return row << 32 | self.term_of_rank[rank]

    def _planted_keys(self, rng: np.random.Generator, classes: HostArray) -> HostArray:
        """Draw the keys of the terms that satisfy one rule of each row's class, and of a decoy."""
        rules = self.planted.reshape(-1, 3)
        satisfied = classes * RULES_A_CLASS + rng.integers(RULES_A_CLASS, size=ROWS_PER_CHUNK)
        decoys = rules[(satisfied + rng.integers(1, len(rules), ROWS_PER_CHUNK)) % len(rules)]
        shown = np.array([[0, 0, 0], [1, 1, 1], [1, 0, 0], [0, 1, 0]], bool)
        decoys[~shown[rng.integers(len(shown), size=ROWS_PER_CHUNK)]] = NO_TERM
        terms = np.hstack([rules[satisfied, :2], decoys])
        keys: HostArray = (np.arange(ROWS_PER_CHUNK)[:, None] << 32 | terms)[terms != NO_TERM]
        return keys
