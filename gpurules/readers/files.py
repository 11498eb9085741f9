"""Which reader a file needs."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpurules.errors import InputError
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.options import ReadOptions

if TYPE_CHECKING:
    from gpurules.encoding.schema import ColumnType

# Each module has `datasets(path, request)`, which yields once unless batches are asked for.
_MODULES = {
    "csv": "delimited",
    "tsv": "delimited",
    "jsonl": "json_lines",
    "parquet": "parquet",
    "arff": "arff",
    "num": "lucs",
}
_SUFFIXES = {f".{name}": name for name in _MODULES} | {".ndjson": "jsonl", ".json": "jsonl"}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"%PDF-": "a PDF document",
}
_DEFAULTS = ReadOptions()


def read(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    text: Sequence[str] = (),
    drop: Sequence[str] = (),
    types: Mapping[str, ColumnType] | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Dataset:
    """Read a whole file.

    ``target`` names the label column, ``text`` the columns to keep as strings, and ``drop`` those
    to leave out. With ``types``, a model's column types, nothing is inferred: those columns are
    read as they say, and the others are left as they are.
    """
    (dataset,) = _datasets(Path(path), Request(target, text, drop, types, options))
    return dataset


def read_batches(
    path: str | os.PathLike[str],
    *,
    types: Mapping[str, ColumnType],
    options: ReadOptions = _DEFAULTS,
) -> Iterator[Dataset]:
    """Read a file with a model's column types, in order, a few megabytes at a time."""
    return _datasets(Path(path), Request(None, (), (), types, options, in_batches=True))


def _datasets(path: Path, request: Request) -> Iterator[Dataset]:
    try:
        module = _MODULES[_format_of(path, request.options)]
        yield from importlib.import_module(f"gpurules.readers.{module}").datasets(path, request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _format_of(path: Path, options: ReadOptions) -> str:
    head = _head(path)
    for signature, kind in _UNREADABLE.items():
        if head.startswith(signature):
            raise InputError(f"this is {kind}; save the data as CSV")
    if options.format:
        return options.format
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if named := _SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        return named
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', head):
        return "jsonl"
    return "arff" if re.search(rb"(?im)^\s*@relation\s", head) else "csv"


def _head(path: Path) -> bytes:
    from gpurules.readers.source import open_bytes

    with open_bytes(path) as file:
        head = file.read(16_384)
    if not head:
        raise InputError("the file is empty")
    return head
