"""Lists of words as UTF-8, whose byte order is the order of their code points."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.encoding.inputs.documents import PADDING
from gpurules.encoding.text.sorting import Numbered, number_sequences, offsets_of, owners
from gpurules.rules.tokeniser import Tokeniser

END = 0xFF
"""This byte ends each word of a list. It never occurs in UTF-8, so a word may be any text."""
_END = bytes([END])
PIECE = 8
"""The bytes of a word that one integer holds."""


@dataclass(frozen=True)
class Words(Sequence[str]):
    """A list of words in one string of bytes. A word is decoded only when it is asked for."""

    spelled: bytes

    @classmethod
    def of(cls, words: Iterable[str]) -> Words:
        return cls(b"".join(word.encode(errors="surrogatepass") + _END for word in words))

    @classmethod
    def at(cls, device: Device, text: Array, starts: Array, lengths: Array) -> Words:
        """Copy out the words at these places of a text on the device."""
        xp = device.xp
        offsets = offsets_of(device, lengths + 1)
        word = owners(device, offsets)
        spelled = xp.take(text, xp.take(starts - offsets[:-1], word) + device.arange(word.shape[0]))
        device.scatter(spelled, offsets[1:] - 1, device.full(starts.shape[0], END, xp.uint8))
        return cls(device.download(spelled).tobytes())

    @classmethod
    def union(cls, parts: Sequence[Words], device: Device = HOST) -> Words:
        """Return the distinct words of all the parts, sorted."""
        xp, words = device.xp, cls(b"".join(part.spelled for part in parts))
        text, starts, lengths = words._spans(device)
        examples = number_words(device, text, starts, lengths).examples
        return cls.at(device, text, xp.take(starts, examples), xp.take(lengths, examples))

    @cached_property
    def text(self) -> HostArray:
        return np.frombuffer(self.spelled + PADDING, np.uint8)

    @cached_property
    def offsets(self) -> HostArray:
        return np.append(0, np.flatnonzero(self.text == END) + 1)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> str:  # type: ignore[override]
        return self.spelled[self.offsets[number] : self.offsets[number + 1] - 1].decode()

    def __iter__(self) -> Iterator[str]:
        return map(bytes.decode, self.spelled.split(_END)[:-1])

    def folded(self, tokeniser: Tokeniser) -> Words:
        # NUL is a word only where every character is, so there are few words.
        if b"\0" in self.spelled:
            return Words.of(map(tokeniser.fold_characters, self))
        text = tokeniser.fold_characters(self.spelled.replace(_END, b"\0").decode())
        return Words(text.encode().replace(b"\0", _END))

    def only(self, kept: HostArray) -> Words:
        keeps_byte = np.repeat(kept, np.diff(self.offsets))
        return Words(self.text[: len(keeps_byte)][keeps_byte].tobytes())

    def n_characters(self) -> HostArray:
        counted = np.append(0, np.cumsum(self.text & 0xC0 != 0x80))
        return np.diff(counted[self.offsets]) - 1

    def slots_among(self, rising: Words, device: Device = HOST) -> Array:
        """Place each word among the sorted ``rising``, as int32.

        The slot is ``2k + 1`` for a word that equals ``rising[k]``, and ``2k`` for one that sorts
        just before it.
        """
        xp = device.xp
        if not len(self):
            return device.zeros(0, xp.int32)
        numbers = number_words(device, *Words(rising.spelled + self.spelled)._spans(device)).numbers
        is_listed = device.zeros(numbers.shape[0], xp.int32)
        device.scatter(is_listed, numbers[: len(rising)], device.full(len(rising), 1, xp.int32))
        slots = 2 * xp.cumulative_sum(is_listed, dtype=xp.int32) - is_listed
        return xp.take(slots, numbers[len(rising) :])

    def _spans(self, device: Device) -> tuple[Array, Array, Array]:
        spans = self.text, self.offsets[:-1], np.diff(self.offsets) - 1
        text, starts, lengths = map(device.upload, spans)
        return text, starts, lengths


def number_words(device: Device, text: Array, starts: Array, lengths: Array) -> Numbered:
    """Number the words at these places of a text, in lexical order."""
    xp = device.xp
    offsets = offsets_of(device, (lengths + PIECE - 1) // PIECE)
    word = owners(device, offsets)
    places = xp.take(starts - PIECE * offsets[:-1], word) + PIECE * device.arange(word.shape[0])
    spare_bits = 8 * xp.maximum(places + PIECE - xp.take(starts + lengths, word), 0)
    shifts = xp.astype(spare_bits, xp.uint64)
    return number_sequences(device, _pieces(device, text, places) >> shifts << shifts, offsets)


def _pieces(device: Device, text: Array, places: Array) -> Array:
    """Read the eight bytes at each place as a big-endian uint64."""
    if device is HOST:
        return np.ndarray(len(text) - PIECE + 1, ">u8", text, strides=(1,))[places]
    xp = device.xp
    pieces = device.zeros(places.shape[0], xp.uint64)
    for k in range(PIECE):
        pieces = pieces << 8 | xp.astype(xp.take(text[k:], places), xp.uint64)
    return pieces
