"""Where a document has the terms that rules mention, and the passages around them."""

import bisect
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from gpurules.rules.conditions import Substring
from gpurules.rules.tokeniser import Tokeniser, is_prefix

Mark: TypeAlias = Literal["", "matched", "blocking"]
_Style: TypeAlias = tuple[Mark, float]

_WORDS_PER_TERM = 5
"""An excerpt gives a term at least this many words: itself, and two on either side."""
_LONGEST_RUN = 24
"""A word or gap is cut to this many characters, or an encoded attachment could fill an excerpt."""
_WORD_LENGTH = 6
"""Around a substring, this many characters count as a word."""


class Piece(NamedTuple):
    text: str
    mark: Mark = ""
    points: float = 0
    """For a matched piece, the points of the terms in it."""


class Folded(NamedTuple):
    """A text as the tokeniser normalises it, with a map back to the text as it was written.

    Folding drops characters, splits ligatures and joins accents, so positions shift.
    """

    text: str
    origins: Sequence[int]
    """The position in the written text of each folded character, and of the end."""

    @classmethod
    def of(cls, written: str, tokeniser: Tokeniser) -> "Folded":
        text = tokeniser.fold(written)
        if len(text) == len(written) and tokeniser.plain(written) == written:
            return cls(text, range(len(text) + 1))
        origins: list[int] = []
        for start, cluster in _clusters(written, tokeniser):
            origins += [start] * len(cluster if cluster.isascii() else tokeniser.fold(cluster))
        return cls(text, [*origins, len(written)])

    def source(self, start: int, stop: int) -> range:
        """Map folded characters to the written ones that they came from, with ligatures whole."""
        end = bisect.bisect_right(self.origins, self.origins[stop - 1])
        return range(self.origins[start], self.origins[end])


def _clusters(written: str, tokeniser: Tokeniser) -> Iterator[tuple[int, str]]:
    """Yield the start and text of each character, with the following ones that fold into it."""
    start = 0
    for at, character in enumerate(written):
        if character.isascii() or not _attaches(written, start, at, tokeniser):
            yield start, written[start:at]
            start = at
    yield start, written[start:]


def _attaches(written: str, start: int, at: int, tokeniser: Tokeniser) -> bool:
    """Whether normalisation drops the character at ``at``, or joins it to those before it."""
    first = tokeniser.plain(written[at])[:1]
    if not first or unicodedata.combining(unicodedata.normalize("NFD", first)[0]):
        return True
    last = unicodedata.normalize("NFC", tokeniser.plain(written[start:at]))[-1:]
    return not unicodedata.is_normalized("NFC", last + first)


@dataclass(frozen=True)
class Document:
    text: str
    tokeniser: Tokeniser

    @cached_property
    def written(self) -> str:
        """The text that is shown, and that all places refer to."""
        return unicodedata.normalize("NFC", self.text)

    @cached_property
    def _words(self) -> list[re.Match[str]]:
        """All the words of the folded text, including the stop words."""
        return list(self.tokeniser.word.finditer(self._for_words.text))

    def occurrences(self, term: str) -> Iterator[range]:
        """Yield the character range of each occurrence. A phrase's includes its stop words."""
        if isinstance(term, Substring):
            folded = self._for_substrings
            for found in re.finditer(f"(?={re.escape(term)})", folded.text):
                yield folded.source(found.start(), found.start() + len(term))
            return
        kept, places = self._kept_words, self._places
        *head, last = self.tokeniser.words_of(term)
        endings = [word for word in places if word.startswith(last)] if is_prefix(term) else [last]
        for end in sorted(at for word in endings for at in places.get(word, ())):
            start = end - len(head)
            if start >= 0 and [word[0] for word in kept[start:end]] == head:
                yield self._for_words.source(kept[start].start(), kept[end].end())

    @cached_property
    def _for_words(self) -> Folded:
        return Folded.of(self.written, self.tokeniser.for_words())

    @cached_property
    def _for_substrings(self) -> Folded:
        return Folded.of(self.written, self.tokeniser.for_substrings())

    @cached_property
    def _kept_words(self) -> list[re.Match[str]]:
        return [word for word in self._words if word[0] not in self.tokeniser.stop_words]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for at, word in enumerate(self._kept_words):
            places.setdefault(word[0], []).append(at)
        return places

    @cached_property
    def bounds(self) -> list[int]:
        """The boundaries of the text's runs. The odd runs are words, and the even ones are gaps."""
        origins = self._for_words.origins
        return [0, *(origins[at] for word in self._words for at in word.span()), len(self.written)]


def excerpt(
    document: Document,
    terms: Mapping[str, Mark],
    words: int,
    points: Mapping[str, float] | None = None,
) -> list[Piece]:
    """Take about ``words`` words on one line, around as many of the first ``terms`` as fit."""
    text, found = document.written, {term: list(document.occurrences(term)) for term in terms}
    firsts = [spans[0] for spans in found.values() if spans]
    styles = _styles(len(text), found, terms, points or {})
    if document.tokeniser.analyzer == "char" or any(isinstance(t, Substring) for t in terms):
        cuts = [*range(0, len(text), _WORD_LENGTH), len(text)]
        bounds = [at for at in cuts for _ in range(2)]
    else:
        bounds = document.bounds
    n_runs = len(bounds) - 1
    windows = [range(2 * words + 1)]
    if firsts and n_runs > 2 * words + 1:
        firsts = firsts[: words // _WORDS_PER_TERM or 1]
        reach = 2 * (words // (2 * len(firsts))) + 1
        windows = [
            range(
                bisect.bisect_right(bounds, span.start) - 1 - reach,
                bisect.bisect_left(bounds, span.stop) + reach,
            )
            for span in firsts
        ]
    shown = {k for window in windows for k in window if 0 <= k < n_runs}
    return _tidied(list(_pieces(text, bounds, sorted(shown), styles)))


def _styles(
    length: int,
    found: Mapping[str, Sequence[range]],
    marks: Mapping[str, Mark],
    points: Mapping[str, float],
) -> list[_Style]:
    """Give each character its mark and points. Overlapping matched terms add up their points."""
    styles: list[_Style] = [("", 0)] * length
    passages: list[tuple[int, int, set[str]]] = []
    matched = [term for term in found if marks[term] == "matched"]
    for start, stop, term in sorted((s.start, s.stop, t) for t in matched for s in found[t]):
        if passages and start < passages[-1][1]:
            first, last, terms = passages[-1]
            passages[-1] = first, max(last, stop), terms | {term}
        else:
            passages.append((start, stop, {term}))
    for start, stop, terms in passages:
        total = math.fsum(points.get(term, 0) for term in terms)
        styles[start:stop] = [("matched", total)] * (stop - start)
    for span in (span for term in found if marks[term] == "blocking" for span in found[term]):
        styles[span.start : span.stop] = [("blocking", 0)] * len(span)
    return styles


def _pieces(
    text: str, bounds: Sequence[int], shown: Sequence[int], styles: Sequence[_Style]
) -> Iterator[Piece]:
    """Yield the text of the ``shown`` runs in pieces of one style, with an ellipsis at each gap."""
    end = 0
    for k in shown:
        if bounds[k] > end:
            yield Piece("…")
        start, end = bounds[k], bounds[k + 1]
        for (mark, points), same in itertools.groupby(styles[start:end]):
            stop = start + len(list(same))
            run, start = re.sub(r"\s+", " ", text[start:stop]), stop
            is_long = not mark and len(run) > _LONGEST_RUN
            yield Piece(run[:_LONGEST_RUN] + "… " if is_long else run, mark, points)
    if end < len(text):
        yield Piece("…")


def _tidied(parts: list[Piece]) -> list[Piece]:
    """Join neighbouring pieces of one style, and trim the white space at both ends."""
    groups = itertools.groupby(parts, lambda part: (part.mark, part.points))
    parts = [Piece("".join(part.text for part in group), *style) for style, group in groups]
    if parts and not parts[0].mark:
        parts[0] = Piece(parts[0].text.lstrip())
    if parts and not parts[-1].mark:
        parts[-1] = Piece(parts[-1].text.rstrip())
    return [part for part in parts if part.text]
