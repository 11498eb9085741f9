"""The rows that meet conditions on terms, in documents or in a matrix."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.text.documents import Documents
from gpurules.encoding.text.lookup import TermLookup
from gpurules.encoding.text.search import TermFinder
from gpurules.rules.conditions import Condition, Substring
from gpurules.rules.tokeniser import Tokeniser

LOOKED_UP_BELOW = 3000
"""In characters, with `CHARACTERS_A_ROW` more for each document. Arrays are quicker for more."""
CHARACTERS_A_ROW = 20


class TermTests:
    """Conditions on the terms of one text. What finds them is built at its first use, and kept."""

    def __init__(self, tokeniser: Tokeniser | None, conditions: Sequence[Condition]) -> None:
        self._tokeniser = tokeniser or Tokeniser()
        # A word and a substring may be spelled alike.
        keys = [(isinstance(c.feature, Substring), c.feature) for c in conditions]
        slot_of = {key: slot for slot, key in enumerate(sorted(set(keys)))}
        self._kinds = [
            ([term for _, term in same], substrings)
            for substrings, same in itertools.groupby(slot_of, itemgetter(0))
        ]
        self._slots = np.array([slot_of[key] for key in keys], np.int64)
        self._negated = np.array([c.negated for c in conditions], np.uint64)

    def masks(self, documents: Documents, hardware: Hardware) -> tuple[Device, Array]:
        """A mask for each condition, and where they are."""
        n_rows = documents.n_rows
        if not self._kinds:
            return HOST, np.zeros((0, bits.word_count(n_rows)), np.uint64)
        size = documents.size + CHARACTERS_A_ROW * n_rows
        found: list[tuple[Device, Array]]
        if size < LOOKED_UP_BELOW and hardware.device_for(size) is HOST:
            found = [(HOST, lookup.masks(documents)) for lookup in self._lookups]
        else:
            found = [finder.masks(documents, hardware) for finder in self._finders]
        device = found[0][0]
        with device.active():
            present = device.xp.concat([device.receive(masks, holder) for holder, masks in found])
            return device, with_absences(device, n_rows, present, self._slots, self._negated)

    @cached_property
    def _lookups(self) -> list[TermLookup]:
        return [TermLookup(self._tokeniser, *kind) for kind in self._kinds]

    @cached_property
    def _finders(self) -> list[TermFinder]:
        return [TermFinder(self._tokeniser, *kind) for kind in self._kinds]


def with_absences(
    device: Device, n_rows: int, present: Array, slots: HostArray, negated: HostArray
) -> Array:
    """Each condition's mask, from ``present[slot]``: the rows that have its term."""
    xp = device.xp
    masks = xp.take(present, device.upload(slots), axis=0)
    masks ^= device.upload(negated)[:, None] * bits.pack(device, device.full(n_rows, True, xp.bool))
    return masks
