"""Data that is only documents and their labels: a folder of text files, or fastText's file."""

import os
import re
import stat
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import cells, source
from gpurules.readers.dataset import DEFAULT_TARGET, FOLDER_TEXT, Dataset, Request
from gpurules.readers.labels import labelled_rows
from gpurules.readers.names import clean, shown

_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "icon\r")
"""What file managers leave behind, besides names that start with a dot."""
_LABEL = r"(?:^|\s)__label__(\S+)"


def fasttext(file: source.Source, request: Request) -> Iterator[Dataset]:
    """Each line is a document, in which the words that start with ``__label__`` are the labels."""
    column, target = _text_column(request, "a fastText file"), request.target_or(DEFAULT_TARGET)
    for lines in request.batches(block.split("\n")[:-1] for block in file.text_blocks()):
        texts = pl.Series(column, lines, pl.String).str.replace_all(_LABEL, "")
        dataset = Dataset(cells.documents(texts).to_frame(), target=target, text_column=column)
        yield dataset if target is None else _with_labels(dataset, lines, request.multi_label)


def _with_labels(dataset: Dataset, lines: list[str], multi_label: bool) -> Dataset:
    filled = [row for row, line in enumerate(lines) if line.strip()]
    if not filled:
        raise InputError("the file is empty")
    lists = [list(dict.fromkeys(map(clean, re.findall(_LABEL, lines[row])))) for row in filled]
    multi_label = multi_label or max(map(len, lists)) > 1
    y: list[Any] = [(labels if multi_label else labels[0]) if labels else None for labels in lists]
    kept = labelled_rows(y, lambda row: f"line {filled[row] + 1}")
    X = dataset.X[[filled[row] for row in kept]]
    return replace(dataset, X=X, y=[y[row] for row in kept], unlabelled=len(y) - len(kept))


def folder_datasets(folder: Path, request: Request) -> Iterator[Dataset]:
    """Each file is a document, and its label is the name of the topmost folder that it is in."""
    column = _text_column(request, "a folder")
    target = request.target_or(DEFAULT_TARGET)
    files = _files(folder, (), frozenset())
    batch: list[tuple[tuple[str, ...], str]] = []
    size, announced = 0, set[str | None]()
    for parts in files if target is None else _in_classes(files):
        if request.in_batches and size > source.BLOCK_SIZE:
            yield _dataset(batch, column, target)
            batch, size = [], 0
        batch.append((parts, _document(folder, parts, request.options.encoding, announced)))
        size += len(batch[-1][1]) + len(parts[-1])
    if not batch:
        where = "" if target is None else "; labelled data needs a folder of files for each class"
        raise InputError(f"there are no documents{where}")
    yield _dataset(batch, column, target)


def _text_column(request: Request, holder: str) -> str:
    """The name to give the documents, which is that of any text column that is asked for."""
    kinds = dict.fromkeys(request.text, "text") | dict(request.types or {})
    if request.drop or list(kinds.values()) not in ([], ["text"]):
        raise InputError(f"{holder} holds documents, not the columns of a table")
    return next(iter(kinds), FOLDER_TEXT)


def _files(
    folder: Path, parts: tuple[str, ...], above: frozenset[Path]
) -> Iterator[tuple[str, ...]]:
    """The files under a folder, sorted so that their order is the same on every file system."""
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


def _document(
    folder: Path, parts: tuple[str, ...], encoding: str | None, announced: set[str | None]
) -> str:
    """Read one file. Warn of its detected encoding, unless that has been ``announced``."""
    text = ""
    try:
        with source.open_source(folder.absolute().joinpath(*parts)) as document:
            if document.head.startswith((b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")):
                raise InputError("this is a PDF, office or zip file; save it as plain text")
            document = document.as_text(encoding)
            if encoding is None and document.encoding not in announced:
                announced.add(document.encoding)
                document.warn_unless_unicode(_shown(parts))
            for block in document.text_blocks():
                text += block
                if len(text) > source.MAX_LINE_LENGTH:
                    raise InputError(f"the limit is {source.MAX_LINE_LENGTH:,} characters")
    except InputError as error:
        raise InputError(f"{_shown(parts)}: {error}") from None
    return text


def _dataset(batch: list[tuple[tuple[str, ...], str]], column: str, target: str | None) -> Dataset:
    texts = cells.documents(pl.Series(column, [text for _, text in batch], pl.String))
    y = None if target is None else [clean(_readable(parts[0])) for parts, _ in batch]
    files = [_readable("/".join(parts)) for parts, _ in batch]
    return Dataset(texts.to_frame(), y=y, target=target, text_column=column, files=files)


def _readable(name: str) -> str:
    """A file's name as valid Unicode, since it may hold any bytes."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _shown(parts: tuple[str, ...]) -> str:
    return repr("/".join(parts))
