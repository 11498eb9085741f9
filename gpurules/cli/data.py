"""Which columns of a file a learner or a saved model reads, and as what."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpurules.errors import InputError
from gpurules.readers import Dataset, ReadOptions, read, read_batches

if TYPE_CHECKING:
    from gpurules.encoding.schema import ColumnType
    from gpurules.rules import RuleSet


def read_labelled(
    path: Path,
    target: str,
    text: str | None,
    reading: ReadOptions,
    *,
    drop: Sequence[str] = (),
    types: dict[str, ColumnType] | None = None,
) -> Dataset:
    """The documents in the column ``text`` or, without one, the table."""
    if text is None:
        return read(path, target=target, drop=drop, types=types, options=reading)
    # Giving types leaves the other columns unparsed, so nothing in them can get in the way.
    dataset = read(
        path, target=target, text=[text], drop=drop, types={text: "text"}, options=reading
    )
    return replace(dataset, X=dataset.X[text])


def read_for_model(
    path: Path, rules: RuleSet, text: str | None, reading: ReadOptions
) -> Iterator[tuple[RuleSet, Any]]:
    """Each batch of the file, with the rules that apply to it."""
    types: dict[str, ColumnType] = column_types(rules) if text is None else {text: "text"}
    for batch in read_batches(path, types=types, options=reading):
        yield aligned(rules, batch), batch.X if text is None else batch.X[text]


def text_column(rules: RuleSet, chosen: str | None) -> str | None:
    """The column of documents for a model of text, and ``None`` for a model of a table."""
    if rules.schema.kind != "text":
        if chosen is not None:
            raise InputError("--text does not apply: the model was learned from a table")
        return None
    column = rules.schema.text_column if chosen is None else chosen
    if column is None:
        raise InputError("the model does not name its column of documents: give --text")
    return column


def column_types(rules: RuleSet) -> dict[str, ColumnType]:
    """The types from training: guessing them anew could read the category 007 as a number."""
    return {column.name: column.type for column in rules.schema.columns}


def aligned(rules: RuleSet, dataset: Dataset) -> RuleSet:
    """Rules find a matrix's columns by position, and each file has positions of its own."""
    if dataset.feature_names is None:
        return rules
    position = {name: k for k, name in enumerate(dataset.feature_names)}
    columns = tuple(replace(c, position=position.get(c.name)) for c in rules.schema.columns)
    return replace(rules, schema=replace(rules.schema, columns=columns, width=len(position)))
