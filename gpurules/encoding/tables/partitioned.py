"""Encodes the columns of a table, or documents, that are partitioned over a Dask cluster.

One worker runs `ColumnEncoder` on a column's groups of rows from all the partitions: see
`labels.partitioned`. Free text is recognised from digests, so that no document leaves its worker.
"""

import hashlib
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding import placement
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.inputs import Documents, as_documents, read_input
from gpurules.encoding.inputs.cells import Coded, from_column
from gpurules.encoding.inputs.partitions import table_of
from gpurules.encoding.labels.partitioned import codes_of, group, patterns_of, split_like, stacked
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.labels.weights import Labelled
from gpurules.encoding.options import Options
from gpurules.encoding.placement import Site
from gpurules.encoding.tables.assembly import Bundle, Outcome, TableFeatures, assemble_table
from gpurules.encoding.tables.column_encoder import ColumnEncoder, Context
from gpurules.encoding.tables.identifiers import is_free_text, is_phrase, length_of
from gpurules.encoding.tables.summary import sum_by
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.scanning import scan
from gpurules.encoding.text.selection import choose_terms
from gpurules.encoding.text.sorting import offsets_of
from gpurules.rules.tokeniser import Tokeniser

BUNDLES_A_WORKER = 2  # Columns go in bundles, since a task for each would be too many.
DIGEST_BYTES = 16

Columns = dict[int, str]
"""The names of some of the columns, by position."""


class _Summary(NamedTuple):
    """One partition's groups in one column."""

    values: Any
    """The values keep the column's type, so that joining them works as joining the rows would."""
    targets: Targets
    units: HostArray
    copies: HostArray


def encode_table(
    cluster: Cluster, xs: list[Future], labelled: list[Future], names: ColumnNames, options: Options
) -> tuple[TableFeatures, list[Future]]:
    """Return the features of the table, and each partition's `ItemMatrix`."""
    found = text_columns(cluster, xs, labelled, names)
    text = {at for at in found if names[at] not in options.number_columns}
    has_numbers, counted = zip(*cluster.gather(cluster.map(_context, xs, labelled)), strict=True)
    context = Context(names.width == 1, any(has_numbers), any(counted))
    text |= {at for at in range(names.width) if names[at] in options.text_columns}
    others = [position for position in range(names.width) if position not in text]
    n_bundles = min(len(others), BUNDLES_A_WORKER * len(cluster.workers()))
    verdicts, bundles = [], []
    for first in range(n_bundles):
        columns = {position: names[position] for position in others[first::n_bundles]}
        grouped = cluster.map(_group, xs, labelled, columns=columns)
        decide = partial(_decide, columns=columns, options=options, context=context)
        decided = cluster.submit(decide, cluster.map(itemgetter(0), grouped))
        verdict, *shares = (cluster.submit(getitem, decided, k) for k in range(1 + len(xs)))
        verdicts.append(verdict)
        bundles.append(cluster.map(_items_of_rows, grouped, shares))
    outcomes = dict(ChainMap(*cluster.gather(verdicts)))

    for position in range(names.width):
        if position not in outcomes:
            column = position, names[position]
            outcomes[position], matrices = agree_on_terms(cluster, xs, labelled, options, column)
            bundles.append(cluster.map(_as_bundle, matrices, position=position))
    return assemble_table(cluster, labelled, outcomes, bundles, names, options)


def _context(x: Any, labelled: Labelled) -> tuple[bool, bool]:
    return table_of(x).has_numbers, labelled.weights.may_be_counts


def _group(
    x: Any, labelled: Labelled, columns: Columns
) -> tuple[dict[int, _Summary], dict[int, HostArray]]:
    """Group a partition's rows in each column. Returns the summaries, and each row's group."""
    table, (targets, weights) = table_of(x), labelled
    patterns = 2 * patterns_of(targets) + (weights.units > 0)
    summaries, group_of_row = {}, {}
    for position, name in columns.items():
        cells, column = table.cells(position, name), table.column(position)
        codes = cells.codes + 1 if isinstance(cells, Coded) else codes_of(cells.values)
        groups = group(codes, patterns, targets)
        values = nw.to_native(column[groups.first], pass_through=True)
        units = sum_by(HOST, groups.of_row, weights.units.astype(np.int64), len(groups.first))
        summaries[position] = _Summary(values, groups.targets, units, groups.copies)
        group_of_row[position] = groups.of_row
    return summaries, group_of_row


def _decide(
    parts: Sequence[dict[int, _Summary]], columns: Columns, options: Options, context: Context
) -> list[dict[int, Any]]:
    """Encode each column from its groups in all the partitions.

    The first result has the `Outcome` of each column that is not text. Then comes one for each
    partition, with the item of each of its groups.
    """
    outcomes: dict[int, Outcome] = {}
    shares: list[dict[int, HostArray]] = [{} for _ in parts]
    for position, name in columns.items():
        values, targets, units, copies = zip(*(part[position] for part in parts), strict=True)
        settings = (np.concatenate(units), options, context, np.concatenate(copies))
        encoder = ColumnEncoder(HOST, stacked(targets), *settings)
        result = encoder.encode(name, from_column(name, _end_to_end(values), HOST))
        if isinstance(result, str):
            outcomes[position] = result
        elif isinstance(result, tuple):
            outcomes[position], items = result
            items = items.astype(np.min_scalar_type(result[0].n_items))
            for share, part in zip(shares, split_like(items, list(map(len, units))), strict=True):
                share[position] = part
    return [outcomes, *shares]


def _end_to_end(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if nw.dependencies.is_pandas_like_series(columns[0]):
        # Dask's `concat` keeps categoricals, as `compute` does.
        from dask.dataframe.dispatch import concat

        return nw.from_native(concat(list(columns), ignore_index=True), series_only=True)
    frames = [nw.from_native(column, series_only=True).to_frame() for column in columns]
    return nw.concat(frames)[:, 0]


def _items_of_rows(
    grouped: tuple[object, dict[int, HostArray]], share: dict[int, HostArray]
) -> dict[int, HostArray]:
    return {position: items[grouped[1][position]] for position, items in share.items()}


def _as_bundle(matrix: ItemMatrix, position: int) -> Bundle:
    return {position: matrix}


class _Digests(NamedTuple):
    """The distinct strings of a partition's column: their rows, hashes and lengths in words."""

    counts: HostArray
    digests: HostArray
    lengths: HostArray


def text_columns(
    cluster: Cluster, xs: list[Future], labelled: list[Future], names: ColumnNames
) -> list[int]:
    """Return the positions of the columns that `is_free_text` accepts."""
    found = cluster.gather(cluster.map(_with_phrases, xs, names=names))
    candidates = sorted(set().union(*found))
    verdicts = [
        cluster.submit(_is_text, cluster.map(_digest, xs, labelled, position=at, name=names[at]))
        for at in candidates
    ]
    return [at for at, is_text in zip(candidates, cluster.gather(verdicts), strict=True) if is_text]


def _with_phrases(x: Any, names: ColumnNames) -> list[int]:
    table = table_of(x)
    if table.numeric_array is not None:
        return []
    columns = (table.cells(position, names[position]) for position in range(table.width))
    return [
        position
        for position, cells in enumerate(columns)
        if isinstance(cells, Coded) and any(map(is_phrase, cells.values))
    ]


def _digest(x: Any, labelled: Labelled, position: int, name: str) -> _Digests | None:
    """Describe a partition's column, or return None if it holds anything but plain strings."""
    cells, counted = table_of(x).cells(position, name), labelled.weights.units > 0
    texts: Sequence[Any] = []
    counts = np.zeros(0, np.int64)
    if isinstance(cells, Coded):
        cells, _ = cells.within(counted).without_blanks()
        texts, counts = cells.values, np.bincount(cells.codes[counted] + 1, minlength=1)[1:]
        if cells.order != "none" or not all(isinstance(text, str) for text in texts):
            return None
    elif (counted & ~np.isnan(cells.values)).any():
        return None
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    joined = b"".join(hashlib.blake2b(utf8, digest_size=DIGEST_BYTES).digest() for utf8 in encoded)
    lengths = np.fromiter(map(length_of, texts), np.int8)
    return _Digests(counts, np.frombuffer(joined, f"S{DIGEST_BYTES}"), lengths)


def _is_text(parts: Sequence[_Digests | None]) -> bool:
    if any(part is None for part in parts):
        return False
    counts, digests, lengths = map(np.concatenate, zip(*filter(None, parts), strict=True))
    _, first, which = np.unique(digests, return_index=True, return_inverse=True)
    return is_free_text(np.bincount(which, counts, len(first)), lengths[first])


def agree_on_terms(
    cluster: Cluster,
    xs: list[Future],
    labelled: list[Future],
    options: Options,
    column: tuple[int, str] | None = None,
) -> tuple[Terms, list[Future]]:
    """Return one vocabulary for documents or a text ``column``, and each partition's matrix."""
    corpora = cluster.map(_scanned, xs, labelled, tokeniser=options.text.tokeniser, column=column)
    vocabulary, corpora = choose_terms(cluster, Site(), corpora, options.text)
    return Terms(vocabulary, None if column is None else column[1]), cluster.map(
        _matrix, corpora, n_items=len(vocabulary)
    )


def _scanned(
    x: Any, labelled: Labelled, tokeniser: Tokeniser, column: tuple[int, str] | None
) -> Corpus:
    data = (
        read_input(x)
        if column is None
        else as_documents(HOST, column[1], table_of(x).cells(*column))
    )
    assert isinstance(data, Documents)
    site = Site(is_compiled=placement.pay_for(data.size))
    corpus = scan(data, slice(0, data.n_rows), tokeniser, site)
    return replace(corpus, copies=labelled.weights.repeats)


def _matrix(corpus: Corpus, n_items: int) -> ItemMatrix:
    # Dask may need the corpus again, so its chunks are not freed as `scanning.list_items` would.
    lengths, items = map(np.concatenate, zip(*corpus.list_items(), strict=True))
    return ItemMatrix(offsets_of(HOST, lengths), items, n_items)
