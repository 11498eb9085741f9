"""A partitioned table to items. One worker runs `ColumnEncoder` on a column's groups of rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.backends.arrays.matrix import ItemMatrix, Run
from gpurules.backends.dask.tasks import Cluster, Future
from gpurules.encoding import order
from gpurules.encoding.features import ColumnNames, RunFeature, Terms
from gpurules.encoding.inputs import Documents, as_documents, read_input
from gpurules.encoding.inputs.cells import Coded, from_column
from gpurules.encoding.inputs.partitions import table_of
from gpurules.encoding.labels import partitioned as groups
from gpurules.encoding.labels.partitioned import Labelled
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.options import Options
from gpurules.encoding.tables.column_encoder import ColumnEncoder, Context
from gpurules.encoding.tables.identifiers import is_free_text, is_phrase, length_of
from gpurules.encoding.tables.local import TableFeatures, side_by_side
from gpurules.encoding.tables.summary import sum_by
from gpurules.encoding.text.corpus import Corpus
from gpurules.encoding.text.scanning import Site, scan
from gpurules.encoding.text.selection import choose_terms
from gpurules.encoding.text.sorting import offsets_of
from gpurules.rules.tokeniser import Tokeniser

BUNDLES_A_WORKER = 2  # columns are merged in bundles, since a task for each would be too many

Entries = tuple[HostArray, HostArray]
Columns = dict[int, str]
"""Names by position."""


class _Summary(NamedTuple):
    """One partition's groups in one column."""

    values: Any
    """In the column's own type, so that putting them end to end does what it would to the rows."""
    targets: Targets
    units: HostArray
    copies: HostArray


def encode_table(
    cluster: Cluster, xs: list[Future], labelled: list[Future], names: ColumnNames, options: Options
) -> tuple[TableFeatures, list[Future]]:
    """The features, and each partition's `Entries`."""
    found = text_columns(cluster, xs, labelled, names)
    text = {at for at in found if names[at] not in options.number_columns}
    has_numbers, counted = zip(*cluster.gather(cluster.map(_context, xs, labelled)), strict=True)
    context = Context(names.width == 1, any(has_numbers), any(counted))
    text |= {at for at in range(names.width) if names[at] in options.text_columns}
    others = [position for position in range(names.width) if position not in text]
    n_bundles = min(len(others), BUNDLES_A_WORKER * len(cluster.workers()))
    verdicts, blocks = [], []
    for first in range(n_bundles):
        columns = {position: names[position] for position in others[first::n_bundles]}
        grouped = cluster.map(_group, xs, labelled, columns=columns)
        decide = partial(_decide, columns=columns, options=options, context=context)
        decided = cluster.submit(decide, cluster.map(itemgetter(0), grouped))
        verdict, *shares = (cluster.submit(getitem, decided, k) for k in range(1 + len(xs)))
        verdicts.append(verdict)
        blocks.append(cluster.map(_items_of_rows, grouped, shares))
    outcomes = {at: own for bundle in cluster.gather(verdicts) for at, own in bundle.items()}

    features, kept = TableFeatures(), []
    for position in range(names.width):
        name, feature = names[position], outcomes.get(position)
        if feature is None:
            feature, entries = agree_on_terms(cluster, xs, labelled, options, (position, name))
            blocks.append(cluster.map(_as_block, entries, position=position))
        if features.add(name, feature):
            kept.append(position)
    if options.orders_columns:
        keys = cluster.gather(cluster.map(_keys, labelled, *blocks, kept=kept))
        kept = [kept[place] for place in features.sort(np.sum(keys, axis=0), names)]
    layout = {"kept": kept, "sizes": features.sizes, "runs": features.runs}
    return features, cluster.map(_assemble, labelled, *blocks, **layout)


def _context(x: Any, labelled: Labelled) -> tuple[bool, bool]:
    return table_of(x).has_numbers, labelled.weights.may_be_counts


def _group(
    x: Any, labelled: Labelled, columns: Columns
) -> tuple[dict[int, _Summary], dict[int, HostArray]]:
    """By position: the column's summary, and each row's group."""
    table, (targets, weights) = table_of(x), labelled
    patterns = 2 * groups.patterns_of(targets) + (weights.units > 0)
    summaries, group_of_row = {}, {}
    for position, name in columns.items():
        cells, column = table.cells(position, name), table.column(position)
        codes = cells.codes + 1 if isinstance(cells, Coded) else groups.codes_of(cells.values)
        own = groups.group(codes, patterns, targets)
        values = nw.to_native(column[own.first], pass_through=True)
        units = sum_by(HOST, own.of_row, weights.units.astype(np.int64), len(own.first))
        summaries[position] = _Summary(values, own.targets, units, own.copies)
        group_of_row[position] = own.of_row
    return summaries, group_of_row


def _decide(
    parts: Sequence[dict[int, _Summary]], columns: Columns, options: Options, context: Context
) -> list[dict[int, Any]]:
    """By position: the outcomes, None for text, and then each partition's item for each group."""
    outcomes: dict[int, RunFeature | str | None] = {}
    shares: list[dict[int, HostArray]] = [{} for _ in parts]
    for position, name in columns.items():
        values, targets, units, copies = zip(*(part[position] for part in parts), strict=True)
        settings = (np.concatenate(units), options, context, np.concatenate(copies))
        encoder = ColumnEncoder(HOST, groups.stacked(targets), *settings)
        result = encoder.encode(name, from_column(name, _end_to_end(values), HOST))
        if not isinstance(result, tuple):
            outcomes[position] = result if isinstance(result, str) else None
            continue
        outcomes[position], items = result
        if items is not None:
            for share, own in zip(
                shares, groups.split_like(items, list(map(len, units))), strict=True
            ):
                share[position] = own.astype(np.min_scalar_type(result[0].n_items))
    return [outcomes, *shares]


def _end_to_end(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if nw.dependencies.is_pandas_like_series(columns[0]):
        from dask.dataframe.dispatch import concat  # which keeps categoricals, as `compute` does

        return nw.from_native(concat(list(columns), ignore_index=True), series_only=True)
    frames = [nw.from_native(column, series_only=True).to_frame() for column in columns]
    return nw.concat(frames)[:, 0]


def _items_of_rows(
    grouped: tuple[object, dict[int, HostArray]], share: dict[int, HostArray]
) -> dict[int, HostArray]:
    return {position: items[grouped[1][position]] for position, items in share.items()}


def _as_block(entries: Entries, position: int) -> dict[int, Entries]:
    return {position: entries}


def _keys(labelled: Labelled, *bundles: dict[int, Any], kept: list[int]) -> HostArray:
    blocks = _blocks(bundles, kept, [0] * len(kept))
    return order.column_keys(HOST, blocks, labelled.targets.labels, labelled.weights.units)


def _assemble(
    labelled: Labelled,
    *bundles: dict[int, Any],
    kept: list[int],
    sizes: list[int],
    runs: tuple[Run, ...],
) -> Entries:
    blocks = _blocks(bundles, kept, sizes)
    blocks = [b if isinstance(b, ItemMatrix) else b.astype(np.int32) for b in blocks]
    matrix = side_by_side(HOST, labelled.targets.n_rows, blocks, sizes, runs)
    return matrix.offsets, matrix.items


def _blocks(bundles: Sequence[dict[int, Any]], kept: list[int], sizes: list[int]) -> list[Any]:
    found = {position: block for bundle in bundles for position, block in bundle.items()}
    return [
        ItemMatrix(block[0], block[1], size) if isinstance(block, tuple) else block
        for block, size in zip(map(found.__getitem__, kept), sizes, strict=True)
    ]


DIGEST_BYTES = 16


class _Digests(NamedTuple):
    """Of the distinct values."""

    counts: HostArray
    digests: HostArray
    lengths: HostArray


def text_columns(
    cluster: Cluster, xs: list[Future], labelled: list[Future], names: ColumnNames
) -> list[int]:
    """The positions of the columns that `is_free_text` accepts."""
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
    """None if the partition holds anything but plain strings."""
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
    joined = b"".join(hashlib.blake2b(own, digest_size=DIGEST_BYTES).digest() for own in encoded)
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
    """Of documents, or of a table's column. Returns each partition's `Entries` too."""
    corpora = cluster.map(_scanned, xs, labelled, tokeniser=options.text.tokeniser, column=column)
    vocabulary, corpora = choose_terms(cluster, Site(), corpora, options.text)
    return Terms(vocabulary, None if column is None else column[1]), cluster.map(_entries, corpora)


def _scanned(
    x: Any, labelled: Labelled, tokeniser: Tokeniser, column: tuple[int, str] | None
) -> Corpus:
    data = (
        read_input(x)
        if column is None
        else as_documents(HOST, column[1], table_of(x).cells(*column))
    )
    assert isinstance(data, Documents)
    corpus = scan(data, slice(0, data.n_rows), tokeniser, Site.on_the_host(data.size, n_jobs=1))
    return replace(corpus, copies=labelled.weights.repeats)


def _entries(corpus: Corpus) -> Entries:
    # Dask may need the corpus again, so this must not use it up.
    lengths, items = map(np.concatenate, zip(*corpus.list_items(), strict=True))
    return offsets_of(HOST, lengths), items
