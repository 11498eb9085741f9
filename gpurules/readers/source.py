"""A file or a pipe as bytes or as lines of text, whether or not it is compressed."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import sys
import warnings
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from gpurules.errors import InputError, RuleWarning
from gpurules.files import STANDARD_INPUT
from gpurules.readers.names import shown

BLOCK_SIZE = 4_000_000
"""This many characters are handled at a time, which bounds the memory of a batch."""
MAX_LINE_LENGTH = 64_000_000
"""The most characters in a line, or in a cell that spans lines."""
HEAD_SIZE = 8 << 20
"""The format and the encoding are recognised from this many bytes."""

_COMPRESSIONS: dict[bytes, tuple[str, Callable[[BinaryIO], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ\x00": ("xz", lzma.open),
}
_CODE_PAGES = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "big5hkscs", "windows-874": "cp874"}
"""Python's codecs for the web's encodings, where it lacks the name or has a narrower codec."""
_FOREIGN_WORD = re.compile(r'(?<![^\0- ,;|"])[^\0- ,;|"]*?[^\0-\x7f][^\0- ,;|"]*')


@dataclass(frozen=True)
class Source:
    """An open file, and its first bytes."""

    head: bytes
    file: BinaryIO
    """All of the bytes, including the head. It may be a pipe, so it can be read only once."""
    path: Path | None
    """A file with the same bytes that allows seeking, unless they are piped or compressed."""
    origin: Path | None = None
    """The file that was named, compressed or not."""
    encoding: str | None = None

    def as_text(self, encoding: str | None) -> "Source":
        """The source with the given encoding, or else the one that its head shows."""
        return replace(self, encoding=encoding or _detect_encoding(self.head))

    def warn_unless_unicode(self, name: str) -> None:
        """No detector is always right on a few accents, so the user is shown a word to judge."""
        if self.encoding and not self.encoding.startswith("utf"):
            text = self.head.decode(self.encoding, "replace")
            word = _FOREIGN_WORD.search(text)
            warnings.warn(
                f"{name} is not Unicode, and was read as {self.encoding}, in which it has "
                f"{shown(word[0] if word else text)}; if that is wrong, give --encoding, such as "
                "cp1252 (Western), cp1250 (Central European) or cp1254 (Turkish)",
                RuleWarning,
                stacklevel=2,
            )

    def text_blocks(self) -> Generator[str]:
        """The text in pieces of whole lines, each line ended by a line feed."""
        text = io.TextIOWrapper(self.file, self.encoding)
        try:
            while block := text.read(BLOCK_SIZE):
                rest = text.readline(MAX_LINE_LENGTH + 1)
                if len(rest) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
                    )
                block += rest
                if "\ufeff" in block:  # Joined files hold a byte-order mark at each seam.
                    block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise InputError(
                f"the text is not {self.encoding} ({error}); give its encoding with --encoding"
            ) from None

    def numbered_lines(self) -> Iterator[list[tuple[int, str]]]:
        """Block by block, the lines that are not blank, trimmed, with their numbers."""
        start = 1
        for block in self.text_blocks():
            lines = block.split("\n")[:-1]
            yield [(n, line) for n, raw in enumerate(lines, start) if (line := raw.strip())]
            start += len(lines)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    compression = None
    try:
        with nullcontext(_standard_input()) if path == STANDARD_INPUT else path.open("rb") as file:
            is_file = path != STANDARD_INPUT and path.is_file()
            source = _source(file, path if is_file else None)
            for signature, (name, decompress) in _COMPRESSIONS.items():
                if re.match(signature, source.head):
                    compression = name
                    source = _source(decompress(source.file), None)
            yield replace(source, origin=path if is_file else None)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"cannot read the file ({cause})") from None
        raise InputError(f"the {compression} data is damaged or truncated ({error})") from None


def _detect_encoding(head: bytes) -> str:
    # The json module tells the forms of Unicode apart by a byte-order mark, or by their zeros.
    unicode, is_whole = json.detect_encoding(head), len(head) < HEAD_SIZE
    # ISO-2022-JP is valid UTF-8 too, since it writes Japanese as ASCII after an escape.
    is_escaped = b"\x1b$B" in head and head.isascii()
    with suppress(UnicodeError):
        text = codecs.getincrementaldecoder(unicode)().decode(head, is_whole)
        if text.count("\0") <= len(head) // 10 and not is_escaped:
            return unicode
    if b"\0" in head:
        raise InputError("the file holds binary data, not text; if it is text, give --encoding")
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    detector.feed(head, last=is_whole)
    # One or two accents fit several code pages. The hint of a British site then makes the detector
    # prefer Windows-1252, so that £ does not become Ł.
    accents = [c for c in set(head.decode("cp1252", "ignore")) if c.isalpha() and not c.isascii()]
    name = detector.guess(tld=b"uk" if len(accents) <= 2 else None, allow_utf8=False)
    return codecs.lookup(_CODE_PAGES.get(name, name)).name


def _standard_input() -> BinaryIO:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in")
    return sys.stdin.buffer


def _source(file: BinaryIO, path: Path | None) -> Source:
    head = file.read(HEAD_SIZE)
    return Source(head, io.BufferedReader(_Replay(head, file)), path)


class _Replay(io.RawIOBase):
    """The bytes already taken from a stream, and then the rest of it."""

    def __init__(self, taken: bytes, rest: BinaryIO) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._taken.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
