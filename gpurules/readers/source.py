"""A file as bytes or as lines of text, whether or not it is gzipped."""

import gzip
import io
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import chardet

from gpurules.errors import InputError
from gpurules.readers import limits

BLOCK_SIZE = 4_000_000
"""Characters handled at a time, which bounds the memory of reading in batches."""

_SAMPLE_SIZE = 65_536
_MAX_SAMPLES = 128
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Only Windows-1252 is acted on. The others are listed so that they do not pass for it.
_LEGACY = ("cp1252", "cp1251", "cp932", "gb18030")
_CHANCE = 0.05  # the confidence that any of them gets on a table of digits


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.is_dir():
            raise InputError("this is a directory, not a file")
        if path.exists() and not path.is_file():
            raise InputError("this is a pipe or a device; save the data to a file first")
        with path.open("rb") as file:
            gzipped = file.peek(2).startswith(b"\x1f\x8b")
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if gzipped else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is damaged or truncated ({error})") from None
    except OSError as error:
        raise InputError(f"cannot read the file ({error.strerror})") from None


def text_blocks(path: Path, encoding: str | None) -> Generator[str]:
    """The text in pieces of whole lines, each line ended by a line feed."""
    with open_bytes(path) as file:
        encoding = encoding or _detect_encoding(file)
        text = io.TextIOWrapper(file, encoding)
        try:
            while block := text.read(BLOCK_SIZE):
                rest = text.readline(limits.MAX_LINE_LENGTH + 1)
                if len(rest) > limits.MAX_LINE_LENGTH:
                    raise InputError(
                        f"a line is longer than the limit of {limits.MAX_LINE_LENGTH:,} characters"
                    )
                # Joined files hold a byte-order mark at each seam.
                block = (block + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")
                yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise InputError(
                f"the text is not {encoding} ({error}); give its encoding with --encoding"
            ) from None


def numbered_lines(path: Path, encoding: str | None) -> Iterator[list[tuple[int, str]]]:
    """Block by block, the lines that are not blank, trimmed, with their numbers."""
    start = 1
    for block in text_blocks(path, encoding):
        lines = block.split("\n")[:-1]
        yield [(n, line) for n, raw in enumerate(lines, start) if (line := raw.strip())]
        start += len(lines)


def _detect_encoding(file: BinaryIO) -> str:
    result = chardet.detect(
        _telling_sample(file), include_encodings=_UNICODE + _LEGACY, compat_names=False
    )
    guess = result["encoding"]
    if guess is None:
        raise InputError("the file holds binary data, not text; if it is text, give --encoding")
    if guess in _UNICODE:
        return guess
    if guess != "cp1252" and result["confidence"] > _CHANCE:
        raise InputError(f"the text is not UTF-8 and may be {guess}; give it with --encoding")
    return "cp1252"


def _telling_sample(file: BinaryIO) -> bytes:
    """The first piece that is not ASCII, since ASCII reads alike in all candidate encodings."""
    pieces = (file.read(_SAMPLE_SIZE) + file.readline(_SAMPLE_SIZE) for _ in range(_MAX_SAMPLES))
    sample = next((p for p in pieces if not p.isascii() or p.count(0) > len(p) // 10), b"")
    file.seek(0)
    return sample
