"""Where a document has the terms that rules mention, and the passages around them."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from gpurules.rules.tokeniser import Tokeniser

Mark: TypeAlias = Literal["", "matched", "blocking"]

_WORDS_A_TERM = 5
"""The least that an excerpt spends on a term: itself, and two words on either side."""
_SPLIT_AT_ONCE = 64
_LONGEST_RUN = 24
"""In characters. Encoded attachments and ruled lines would fill an excerpt with one word or gap."""


class Piece(NamedTuple):
    text: str
    mark: Mark = ""


class Document(NamedTuple):
    """Runs of characters. The odd ones are word characters, the even ones lie between those."""

    written: list[str]
    folded: list[str]
    """The same runs, as terms spell them."""


def split(texts: Sequence[str | None], tokeniser: Tokeniser) -> Iterator[Document]:
    """By Polars, as the tokeniser does it: Python's ``\\w`` lacks the vowel signs of Hindi."""
    import polars as pl

    written = " " + pl.Series(texts, dtype=pl.String).fill_null("").str.normalize("NFC")
    folded = written.str.to_lowercase() if tokeniser.lowercase else written
    for start in range(0, len(texts), _SPLIT_AT_ONCE):
        parts = (series.slice(start, _SPLIT_AT_ONCE) for series in (written, folded))
        yield from map(Document, *(part.str.extract_all(r"\w+|\W+").to_list() for part in parts))


def occurrences(
    document: Document, tokeniser: Tokeniser, terms: Mapping[str, Mark]
) -> Iterator[tuple[str, range]]:
    """Each term that is there, with its runs. Those of an n-gram include any stop words in it."""
    folded = document.folded
    heads = {term.partition(" ")[0] for term in terms}
    for start in itertools.compress(itertools.count(), map(heads.__contains__, folded)):
        words = []
        for k in range(start, len(folded), 2):
            if len(folded[k]) > 1 and folded[k] not in tokeniser.stop_words:
                words.append(folded[k])
                if (term := " ".join(words)) in terms:
                    yield term, range(start, k + 1)
            if len(words) == tokeniser.ngrams:
                break


def excerpt(
    document: Document, tokeniser: Tokeniser, terms: Mapping[str, Mark], words: int
) -> list[Piece]:
    """About ``words`` words on one line, around as many of ``terms`` as fit: the first ones."""
    marks: dict[int, Mark] = {}
    first: dict[str, range] = {}
    for term, runs in occurrences(document, tokeniser, terms):
        first.setdefault(term, runs)
        marks |= {k: terms[term] for k in runs if marks.get(k) != "blocking"}
    n_runs = len(document.written)
    windows = [range(2 * words + 1)]
    if first and n_runs > 2 * words + 1:
        places = [first[term] for term in terms if term in first][: words // _WORDS_A_TERM or 1]
        reach = 2 * (words // (2 * len(places))) + 1
        windows = [range(runs.start - reach, runs.stop + reach) for runs in places]
    shown = {k for window in windows for k in window if 0 <= k < n_runs}
    return _pieces(document.written, shown, marks)


def _pieces(runs: Sequence[str], shown: set[int], marks: Mapping[int, Mark]) -> list[Piece]:
    parts, previous = [], -1
    for k in sorted(shown):
        text = runs[k] if k % 2 else re.sub(r"\s+", " ", runs[k])
        if k not in marks and len(text) > _LONGEST_RUN:
            text = text[:_LONGEST_RUN] + "… "
        if k > previous + 1:
            parts.append(Piece("…"))
        parts.append(Piece(text, marks.get(k, "")))
        previous = k
    if previous + 1 < len(runs):
        parts.append(Piece("…"))
    parts[0] = Piece(parts[0].text.lstrip())
    parts[-1] = Piece(parts[-1].text.rstrip(), parts[-1].mark)
    groups = itertools.groupby((part for part in parts if part.text), lambda part: part.mark)
    return [Piece("".join(part.text for part in group), mark) for mark, group in groups]
