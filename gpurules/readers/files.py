"""`read` and `read_batches`, which recognise a file's format and call its reader."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gpurules.errors import InputError
from gpurules.files import STANDARD_INPUT, is_folder
from gpurules.readers.dataset import Dataset, Request
from gpurules.readers.options import ReadOptions
from gpurules.readers.source import open_source

if TYPE_CHECKING:
    from gpurules.rules.model import Model
    from gpurules.rules.schema import ColumnType

# Each reader takes a source and a request, and yields one data set unless batches are asked for.
_READERS = {
    "csv": "delimited:datasets",
    "tsv": "delimited:datasets",
    "jsonl": "json_lines:datasets",
    "parquet": "parquet:datasets",
    "xlsx": "workbook:datasets",
    "arff": "arff:datasets",
    "svmlight": "numbered:svmlight",
    "num": "numbered:lucs",
    "fasttext": "documents:fasttext",
}
_BINARY = ("parquet", "xlsx")
_SUFFIXES = {f".{name}": name for name in _READERS} | {
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".svm": "svmlight",
    ".libsvm": "svmlight",
}
_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF document",
}
_SNIFFED_BYTES = 16_384
_SVMLIGHT = rb"(?:\s*+(?:#.*+|[-+\d., ]*+(?=[\r\n])))*+\s*+(?:[-+\d.,]+\s+)?(?:qid:|\d+:[-+\d.])"
_FASTTEXT = rb"\s*+(?:__label__[^\s,]+\s|.*\s__label__[^\s,]+ *[\r\n])"
"""The first line starts or ends with a label."""
_DEFAULTS = ReadOptions()


def read(
    path: str | os.PathLike[str],
    *,
    target: str | Sequence[str] | None = None,
    text: Sequence[str] = (),
    drop: Sequence[str] = (),
    types: Mapping[str, ColumnType] | None = None,
    labelled: bool = False,
    multi_label: bool = False,
    options: ReadOptions = _DEFAULTS,
    model: Model | None = None,
) -> Dataset:
    """Read a whole file, a folder of documents, or ``-`` for standard input.

    ``target`` names the label column, or several of 0 and 1; ``text`` the columns to keep as
    strings; and ``drop`` those to leave out. With ``types``, a model's column types, nothing is
    inferred: those columns are read as they say, and the others are left as they are. With
    ``model``, they are also read as in its training. ``labelled`` insists on labels: without
    ``target``, the format's own. ``multi_label`` asks for lists where a file cannot show them.
    """
    targets = [target] if isinstance(target, str) else list(dict.fromkeys(target or ()))
    single, several = (targets[0], []) if len(targets) == 1 else (None, targets)
    request = Request(single, text, drop, types, options, labelled, multi_label)
    request = replace(request, indicators=several, model=model)
    (dataset,) = _datasets(Path(path), request)
    if request.weight and (dataset.weights is None or dataset.feature_names is not None):
        raise InputError(f"--weight needs a table with that column, and {path} holds none")
    return dataset


def read_batches(
    path: str | os.PathLike[str],
    *,
    types: Mapping[str, ColumnType],
    multi_label: bool = False,
    options: ReadOptions = _DEFAULTS,
    model: Model | None = None,
) -> Iterator[Dataset]:
    """Read a file with a model's column types, in order, a few megabytes at a time."""
    request = Request(
        None, (), (), types, options, multi_label=multi_label, in_batches=True, model=model
    )
    return _datasets(Path(path), request)


def _datasets(path: Path, request: Request) -> Iterator[Dataset]:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        if is_folder(path):
            from gpurules.readers.documents import folder_datasets

            yield from folder_datasets(path, request)
            return
        with open_source(path) as source:
            kind = _format_of(path, source.head[:_SNIFFED_BYTES], request.options)
            if kind not in _BINARY:
                source = source.as_text(request.options.encoding)
            if request.options.encoding is None:
                source.warn_unless_unicode(name)
            for dataset in resolve_name(f"gpurules.readers.{_READERS[kind]}")(source, request):
                yield replace(dataset, encoding=source.encoding)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _format_of(path: Path, head: bytes, options: ReadOptions) -> str:
    if not head:
        raise InputError("the file is empty")
    for signature, kind in _UNREADABLE.items():
        if head.startswith(signature):
            raise InputError(f"this is {kind}; save the data as CSV or xlsx")
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())
    if named := options.format or _SUFFIXES.get(Path(name).suffix):
        return named
    # The formats differ in their ASCII, so a byte-order mark and the zeros of UTF-16 are dropped.
    head = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    if re.match(rb'\s*(?:\[\s*)?\{\s*"', head):
        return "jsonl"
    if re.search(rb"(?im)^\s*@relation\s", head):
        return "arff"
    if re.match(_FASTTEXT, head):
        return "fasttext"
    return "svmlight" if re.match(_SVMLIGHT, head) else "csv"
