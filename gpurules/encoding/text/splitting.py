"""Finds the words of `Tokeniser.words` in UTF-8 text that has not been folded.

*Folding* is the tokeniser's normalisation of case and of Unicode forms. It mostly turns one
character into another, whatever its neighbours are. So the text is split as it stands, by the class
that each character has once it is folded, and only the distinct words are folded afterwards.
Characters that fold to nothing are cut out of the text beforehand. The rare documents in which
neighbours do matter are folded first, on the host.
"""

import itertools
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HOST, Array, Device, HostArray
from gpurules.encoding.inputs.documents import PADDING, Utf8
from gpurules.encoding.text.sorting import is_first, offsets_of, running_count, shifted
from gpurules.rules import characters
from gpurules.rules.tokeniser import Analyzer, Tokeniser

LETTER, SYMBOL, UNSPACED, JOINER, MARK = range(1, 6)
"""The classes of characters. A character of class 0 only separates words."""


def character_classes(tokeniser: Tokeniser) -> HostArray:
    """Return, for every code point, the class of the character that it is folded to."""
    return _classes(tokeniser.analyzer, tokeniser.lowercase, tokeniser.forms)


@cache
def _classes(analyzer: Analyzer, lowercase: bool, forms: characters.Forms | None) -> HostArray:
    ranges: dict[Analyzer, dict[int, characters.Ranges]] = {
        "char": {SYMBOL: ((0, sys.maxunicode),)},
        "alphanumeric": {LETTER: characters.WORD_CHARACTERS},
        "word": {
            LETTER: characters.LETTERS,
            JOINER: characters.JOINERS,
            SYMBOL: characters.SYMBOLS,
            UNSPACED: characters.UNSPACED,
            MARK: characters.MARKS,
        },
    }
    classes = np.zeros(sys.maxunicode + 1, np.uint8)
    for kind, members in ranges[analyzer].items():
        for low, high in members:
            classes[low : high + 1] = kind
    # Lower case leaves every other character in its class.
    tokeniser = Tokeniser(lowercase, analyzer=analyzer)
    for character in (*characters.APOSTROPHES, *characters.RECENT_CAPITALS):
        classes[ord(character)] = classes[ord(tokeniser.fold(character))]
    if forms:
        codes, spelled = _replaced(forms)
        classes[codes] = classes[_codes(form[0] for form in spelled)]
    return classes


def _replaced(forms: characters.Forms) -> tuple[list[int], list[str]]:
    codes = [code for code, form in forms.table.items() if form]
    return codes, [forms.table[code] for code in codes]


def find_words(device: Device, text: Array, offsets: Array, classes: Array) -> tuple[Array, Array]:
    """Return the start and the length of each word, in bytes."""
    xp = device.xp
    kinds = xp.take(classes, text)
    leads = device.flagged(text >= 0xC0)
    _spread(device, kinds, text, leads, xp.take(classes, _code_points(device, text, leads)))
    kinds[-len(PADDING) :] = 0
    continues = text & 0xC0 == 0x80
    # A byte follows another unless it starts a document.
    follows = device.full(text.shape[0], True, xp.bool)
    device.scatter(follows, offsets, device.zeros(offsets.shape[0], xp.bool))

    letters = kinds == LETTER
    joiners = device.flagged((kinds == JOINER) & ~continues & follows)
    after = joiners + _sizes(device, text, joiners)
    joins = xp.take(letters, joiners - 1) & xp.take(letters, after) & xp.take(follows, after)
    _spread(device, letters, text, joiners, joins)

    attached = _attached_marks(device, kinds, follows)
    inside = letters | (kinds == SYMBOL) | (kinds == UNSPACED) | attached
    parts = ~(letters & shifted(device, letters, False) & follows | attached | continues)
    starts = device.flagged(inside & parts)
    return starts, device.flagged(shifted(device, inside, False) & parts) - starts


def _attached_marks(device: Device, kinds: Array, follows: Array) -> Array:
    """Flag the bytes of the marks that belong to a character of a script without spaces."""
    xp, attached = device.xp, kinds == MARK
    marks = device.flagged(attached)
    has_before = xp.take(follows, marks)
    before = xp.where(has_before, xp.take(kinds, xp.maximum(marks - 1, 0)), 0)
    bases = xp.take(before, device.flagged(before != MARK))
    run = running_count(device, before != MARK) - 1
    device.scatter(attached, marks, xp.take(bases, run) == UNSPACED)
    return attached


def _sizes(device: Device, text: Array, starts: Array) -> Array:
    """Return the number of bytes of the character at each start."""
    xp = device.xp
    first = xp.take(text, starts)
    return sum(xp.astype(first >= least, xp.int64) for least in (0xC0, 0xE0, 0xF0)) + 1


def _spread(device: Device, target: Array, text: Array, starts: Array, values: Array) -> None:
    """Give every byte of the characters at the starts its character's value."""
    last = starts + _sizes(device, text, starts) - 1
    for k in range(4):
        device.scatter(target, device.xp.minimum(starts + k, last), values)


def _code_points(device: Device, text: Array, starts: Array) -> Array:
    """Decode characters that have two bytes or more."""
    xp = device.xp
    sizes = xp.astype(_sizes(device, text, starts), xp.int32)
    codes = xp.astype(xp.take(text, starts), xp.int32) & 0x7F >> sizes
    for k in range(1, 4):
        codes = codes << 6 | xp.astype(xp.take(text[k:], starts) & 0x3F, xp.int32)
    return codes >> 6 * (4 - sizes)


class Neighbours(NamedTuple):
    """Tells which pairs of characters cannot be folded one by one, like the quick check of NFC.

    A pair cannot if the ``reach`` of the first is higher than the ``guard`` of the second. A
    combining mark has its combining class as both, since NFC sorts marks that are out of order. The
    lower values are for characters that compose with a neighbour, or that never fold on their own.
    """

    reach: HostArray
    guard: HostArray
    is_suspect: HostArray
    """For each first byte of a character, whether any character with it has a low guard."""

    @classmethod
    def of(cls, reach: HostArray, guard: HostArray) -> "Neighbours":
        codes, is_suspect = np.flatnonzero(guard < _SAFE), np.zeros(256, bool)
        is_suspect[[chr(code).encode()[0] for code in codes.tolist()]] = True
        return cls(reach, guard, is_suspect)


_UNSTABLE, _COMPOSES_WITH_LAST, _COMPOSES_WITH_NEXT, _SAFE = 0, 1, 2, 255
_IGNORED = 254
"""The guard of a character that is cut out. It is higher than any reach."""
_LAST_DECOMPOSED = 0x2FA1D
_HANGUL_LETTERS, _HANGUL_SYLLABLES = slice(0x1100, 0x1200), slice(0xAC00, 0xD7A4)


@cache
def neighbours(forms: characters.Forms | None) -> Neighbours:
    """Build the tables. A character that is replaced takes after both ends of its replacement."""
    if forms is None:
        return _canonical_neighbours()
    (codes, spelled), canonical = _replaced(forms), neighbours(None)
    reach, guard = canonical.reach.copy(), canonical.guard.copy()
    reach[codes] = canonical.reach[_codes(form[-1] for form in spelled)]
    guard[codes] = canonical.guard[_codes(form[0] for form in spelled)]
    if forms is characters.FORMS_IN_SUBSTRINGS:  # Here every character is a word.
        guard[[code for code, form in forms.table.items() if len(form) > 1]] = _UNSTABLE
    for low, high in forms.ignored:
        guard[low : high + 1] = _IGNORED
    return Neighbours.of(reach, guard)


def _canonical_neighbours() -> Neighbours:
    every = np.arange(_LAST_DECOMPOSED + 1, dtype="<u4").tobytes().decode("utf-32-le", "replace")
    reach = np.full(sys.maxunicode + 1, _COMPOSES_WITH_LAST, np.uint8)
    guard = np.full(sys.maxunicode + 1, _SAFE, np.uint8)
    decomposed = {
        c: unicodedata.normalize("NFD", c) for c in filter(unicodedata.decomposition, every)
    }
    decomposed = {c: parts for c, parts in decomposed.items() if parts != c}
    composed = {c: parts for c, parts in decomposed.items() if unicodedata.is_normalized("NFC", c)}
    seconds = {second for parts in composed.values() for second in parts[1:]}
    seconds |= {c for c, parts in composed.items() if parts[0] in seconds}
    reach[_codes([*composed, *(parts[0] for parts in composed.values())])] = _COMPOSES_WITH_NEXT
    reach[_HANGUL_LETTERS] = reach[_HANGUL_SYLLABLES] = _COMPOSES_WITH_NEXT
    for mark in filter(unicodedata.combining, every):
        reach[ord(mark)] = guard[ord(mark)] = _COMPOSES_WITH_NEXT + unicodedata.combining(mark)
    guard[_codes(seconds)] = guard[_HANGUL_LETTERS] = _COMPOSES_WITH_LAST
    # The lower case of a sigma depends on its place in the word, and that of İ is two characters.
    guard[_codes([*decomposed.keys() - composed.keys(), "Σ", "İ"])] = _UNSTABLE
    return Neighbours.of(reach, guard)


def _codes(text: Iterable[str]) -> list[int]:
    return list(map(ord, text))


class Screened(NamedTuple):
    """Documents on a device, without the characters that the tokeniser ignores."""

    text: Array
    offsets: Array
    rows_to_fold_first: list[int]
    """The rows in which folding may join, reorder or replace characters because of neighbours."""


def screen(device: Device, text: Array, offsets: Array, tokeniser: Tokeniser) -> Screened:
    """Cut out the characters that fold to nothing, and find the rows that must be folded first."""
    xp = device.xp
    leads = device.flagged(text >= 0xC0)
    if not leads.shape[0]:
        return Screened(text, offsets, [])
    reach, guard, is_suspect = map(device.upload, neighbours(tokeniser.forms))
    suspects = device.flagged(xp.take(is_suspect, xp.take(text, leads)))
    guards = xp.take(guard, _code_points(device, text, xp.take(leads, suspects)))
    guarded = device.flagged(guards < _SAFE)
    suspects, guards = xp.take(suspects, guarded), xp.take(guards, guarded)
    starts, earlier = xp.take(leads, suspects), xp.take(leads, xp.maximum(suspects - 1, 0))
    ignored = xp.take(starts, device.flagged(guards == _IGNORED))
    if ignored.shape[0]:
        text, offsets = _without(device, text, offsets, ignored)
        if ignored.shape[0] == starts.shape[0]:
            return Screened(text, offsets, [])
        del leads, reach, guard
        # The remaining characters may now have new neighbours.
        return screen(device, text, offsets, tokeniser)
    is_adjacent = earlier + _sizes(device, text, earlier) == starts
    reaches = xp.take(reach, _code_points(device, text, earlier))
    reaches = xp.where(is_adjacent, reaches, _COMPOSES_WITH_NEXT)  # Otherwise it follows ASCII.
    conflicts = xp.take(starts, device.flagged(reaches > guards))
    rows = xp.searchsorted(offsets, conflicts, side="right") - 1
    rows = xp.take(rows, device.flagged(is_first(device, rows)))
    return Screened(text, offsets, list(device.download(rows).tolist()))


def _without(device: Device, text: Array, offsets: Array, starts: Array) -> tuple[Array, Array]:
    """Return the text without the characters at the sorted ``starts``, and its new offsets."""
    xp = device.xp
    is_kept = device.full(text.shape[0], True, xp.bool)
    _spread(device, is_kept, text, starts, device.zeros(starts.shape[0], xp.bool))
    n_cut = offsets_of(device, _sizes(device, text, starts))
    # On the host a mask is several times quicker than a list of places.
    kept = text[is_kept] if device is HOST else xp.take(text, device.flagged(is_kept))
    return kept, offsets - xp.take(n_cut, xp.searchsorted(starts, offsets))


def with_rows_folded(documents: Utf8, rows: list[int], tokeniser: Tokeniser) -> Utf8:
    text, offsets, sizes = documents.text.data, documents.offsets, np.diff(documents.offsets)
    bounds = [0, *np.stack([offsets[:-1], offsets[1:]], axis=1)[rows].ravel().tolist(), offsets[-1]]
    pieces: list[bytes | memoryview] = [text[a:b] for a, b in itertools.pairwise(bounds)]
    pieces[1::2] = [tokeniser.fold(str(piece, "utf-8")).encode() for piece in pieces[1::2]]
    sizes[rows] = list(map(len, pieces[1::2]))
    return Utf8.joined([b"".join(pieces)], sizes)
