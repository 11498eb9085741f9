"""A folder of text files, each a document. Labels are the names of the folders inside it."""

import os
import stat
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import cells, limits, source
from gpurules.readers.dataset import FOLDER_TEXT, OWN_TARGET, Dataset, Request
from gpurules.readers.names import clean, shown

_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "icon\r")
"""What file managers leave behind, besides names that start with a dot."""


def datasets(folder: Path, request: Request) -> Iterator[Dataset]:
    column = _text_column(request)
    target = request.target_or(OWN_TARGET)
    files = _files(folder, (), frozenset())
    batch: list[tuple[tuple[str, ...], str]] = []
    size = 0
    for parts in files if target is None else _in_classes(files):
        if request.in_batches and size > source.BLOCK_SIZE:
            yield _dataset(batch, column, target)
            batch, size = [], 0
        batch.append((parts, _document(folder, parts, request.options.encoding)))
        size += len(batch[-1][1]) + len(parts[-1])
    if not batch:
        where = "" if target is None else "; labelled data needs a folder of files for each class"
        raise InputError(f"there are no documents{where}")
    yield _dataset(batch, column, target)


def _text_column(request: Request) -> str:
    """The documents stand for whichever column of text is asked for."""
    kinds = dict.fromkeys(request.text, "text") | dict(request.types or {})
    if request.drop or list(kinds.values()) not in ([], ["text"]):
        raise InputError("a folder holds documents, not the columns of a table")
    return next(iter(kinds), FOLDER_TEXT)


def _files(
    folder: Path, parts: tuple[str, ...], above: frozenset[Path]
) -> Iterator[tuple[str, ...]]:
    """Sorted by name, so that the order of the rows does not depend on the file system."""
    here = folder.joinpath(*parts)
    if (real := here.resolve()) in above:
        raise InputError(f"{_shown(parts)} is a link to a folder that holds it")
    try:
        names = sorted(entry.name for entry in here.iterdir())
        for name in names:
            if name.startswith(".") or name.lower() in _LITTER:
                continue
            mode = (here / name).stat().st_mode
            if stat.S_ISDIR(mode):
                yield from _files(folder, (*parts, name), above | {real})
            elif stat.S_ISREG(mode):
                yield (*parts, name)
    except OSError as error:
        raise InputError(f"cannot read {shown(error.filename)} ({error.strerror})") from None


def _in_classes(files: Iterator[tuple[str, ...]]) -> list[tuple[str, ...]]:
    found = list(files)
    inside = [parts for parts in found if len(parts) > 1]
    if inside and (loose := [parts for parts in found if len(parts) == 1]):
        message = f"left out {len(loose):,} file(s) in no class's folder: {_shown(loose[0])}"
        warnings.warn(message + ", ..." * (len(loose) > 1), RuleWarning, stacklevel=2)
    return inside


def _document(folder: Path, parts: tuple[str, ...], encoding: str | None) -> str:
    text = ""
    try:
        with source.open_source(folder.absolute().joinpath(*parts)) as document:
            if document.head.startswith((b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
                raise InputError("this is a PDF, office or zip file; save it as plain text")
            for block in document.text_blocks(encoding):
                text += block
                if len(text) > limits.MAX_LINE_LENGTH:
                    raise InputError(f"the limit is {limits.MAX_LINE_LENGTH:,} characters")
    except InputError as error:
        raise InputError(f"{_shown(parts)}: {error}") from None
    return text


def _dataset(batch: list[tuple[tuple[str, ...], str]], column: str, target: str | None) -> Dataset:
    texts = cells.documents(pl.Series(column, [text for _, text in batch], pl.String))
    y = None if target is None else [clean(_readable(parts[0])) for parts, _ in batch]
    files = [_readable("/".join(parts)) for parts, _ in batch]
    return Dataset(texts.to_frame(), y=y, target=target, text_column=column, files=files)


def _readable(name: str) -> str:
    """A file's name may be any bytes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _shown(parts: tuple[str, ...]) -> str:
    return repr("/".join(parts))
