"""Which columns of a file a learner or a saved model reads, and as what."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpurules.cli.terminal import counted, note
from gpurules.errors import IgnoredColumnWarning, InputError
from gpurules.files import is_folder
from gpurules.readers import Dataset, ReadOptions, read, read_batches
from gpurules.readers.dataset import FOLDER_TEXT

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet
    from gpurules.rules.schema import Column, ColumnType


def read_labelled(
    path: Path,
    target: str | Sequence[str] | None,
    text: str | None,
    reading: ReadOptions,
    *,
    drop: Sequence[str] = (),
    texts: Sequence[str] = (),
    types: dict[str, ColumnType] | None = None,
    multi_label: bool = False,
    model: RuleSet | None = None,
    is_quantity: bool | None = False,
) -> Dataset:
    """The documents of a folder or of the column ``text`` or, without one, the table.

    Where ``is_quantity`` is None, a target of numbers is a quantity if any has a fraction.
    """
    from gpurules.readers.labels import as_numbers, distinct_numbers

    if text is not None and texts:
        raise InputError("give either --text, for one column alone, or --texts, not both")
    dataset = read(
        path,
        target=target,
        text=texts if text is None else [text],
        drop=drop,
        # Giving types leaves the other columns unparsed, so nothing in them can get in the way.
        types=types if text is None else {text: "text"},
        labelled=True,
        multi_label=multi_label,
        options=reading,
        model=model,
    )
    if is_quantity is None:
        is_quantity = any(number % 1 for number in distinct_numbers(dataset))
    dataset = as_numbers(dataset) if is_quantity else dataset
    return _documents(dataset, dataset.text_column if text is None and types is None else text)


def read_for_scoring(
    path: Path,
    rules: RuleSet,
    target: str | Sequence[str] | None,
    text: str | None,
    reading: ReadOptions,
) -> tuple[RuleSet, Dataset]:
    """Labelled data as a model needs it, with the rules that apply to it."""
    dataset = read_labelled(
        path,
        target or rules.target,
        text_column(rules, text, path),
        reading,
        types=column_types(rules),
        multi_label=rules.label_form != "single",
        model=rules,
        is_quantity=not rules.policy.has_classes,
    )
    return aligned(rules, dataset), dataset


def fit_parameters(dataset: Dataset) -> dict[str, Any]:
    """What a file gives an estimator's ``fit``, besides ``X`` and ``y``."""
    return {"sample_weight": dataset.weights, "feature_names": dataset.feature_names}


def read_for_model(
    path: Path, rules: RuleSet, text: str | None, reading: ReadOptions
) -> Iterator[tuple[RuleSet, Any]]:
    """Each batch of the file, with the rules that apply to it."""
    return ((aligned(rules, batch), batch.X) for batch in batches(path, rules, text, reading))


def batches(
    path: Path, rules: RuleSet, text: str | None, reading: ReadOptions, keep: Sequence[str] = ()
) -> Iterator[Dataset]:
    types: dict[str, ColumnType] = column_types(rules) if text is None else {text: "text"}
    multi_label = rules.label_form != "single"
    types |= {name: "text" for name in keep if name not in types}
    for batch in read_batches(
        path, types=types, multi_label=multi_label, options=reading, model=rules
    ):
        if keep and batch.feature_names is not None:
            raise InputError(f"--keep needs a table, but {path} holds a matrix")
        batch = replace(batch, kept={name: batch.X[name] for name in keep})
        yield _documents(batch, text)


def _documents(dataset: Dataset, text: str | None) -> Dataset:
    return dataset if text is None else replace(dataset, X=dataset.X[text], text_column=text)


def text_column(rules: RuleSet, chosen: str | None, path: Path | None = None) -> str | None:
    """The column of documents for a model of text, and ``None`` for a model of a table."""
    if rules.schema.kind != "text":
        if chosen is not None and rules.schema.columns:
            raise InputError("--text does not apply: the model was learned from a table")
        return None
    column = rules.schema.text_column if chosen is None else chosen
    if column is None and path is not None and is_folder(path):
        return FOLDER_TEXT
    if column is None:
        raise InputError(
            "the model does not name its column of documents: give --text or, if its rules test "
            "columns and not words, add the line  input: columns"
        )
    return column


def column_types(rules: RuleSet) -> dict[str, ColumnType]:
    """The types from training: guessing them anew could read the category 007 as a number.

    A column that no rule tests any more, after an edit, need not be in the file.
    """
    tested = {member.subject for r in rules for c in r.conditions for member in c.members}
    return {column.name: column.type for column in rules.schema.columns if column.name in tested}


def with_notations(rules: RuleSet, dataset: Dataset) -> RuleSet:
    """A learner sees typed values, so how they were written is added to its rules afterwards."""

    def settled(column: Column) -> Column:
        read = dataset.notations.get(column.name, column.notation)
        return replace(column, notation=column.notation.joined(read))

    columns = tuple(c if c.type == "text" else settled(c) for c in rules.schema.columns)
    schema = replace(rules.schema, columns=columns, text_column=dataset.text_column)
    return replace(rules, target=dataset.target, schema=schema)


def aligned(rules: RuleSet, dataset: Dataset) -> RuleSet:
    """The rules for one file, which has its own positions in a matrix and its own --missing."""

    def overridden(column: Column) -> Column:
        missing = dataset.notations.get(column.name, column.notation).missing
        return replace(column, notation=replace(column.notation, missing=missing))

    tested = column_types(rules)
    columns = tuple(overridden(c) if c.name in tested else c for c in rules.schema.columns)
    if columns != rules.schema.columns:
        rules = replace(rules, schema=replace(rules.schema, columns=columns))
    if dataset.feature_names is None:
        return rules
    position = {name: k for k, name in enumerate(dataset.feature_names)}
    columns = tuple(replace(c, position=position.get(c.name)) for c in rules.schema.columns)
    return replace(rules, schema=replace(rules.schema, columns=columns, width=len(position)))


SHOWN = 10
_TITLES = {
    "number": "Numbers",
    "clock": "Times of day, in hours",
    "date": "Dates",
    "boolean": "Booleans",
    "category": "Categories",
    "text": "Text",
}


def without_ignored_warning() -> AbstractContextManager[object]:
    """For a command that lists those columns with `note_understood`."""
    return warnings.catch_warnings(action="ignore", category=IgnoredColumnWarning)


def note_understood(dataset: Dataset, estimator: Any) -> None:
    for line in _lines(dataset, estimator.column_types_, estimator.ignored_columns_):
        note(line)


def _lines(dataset: Dataset, types: Mapping[str, str], ignored: Mapping[str, str]) -> Iterator[str]:
    n_rows = dataset.X.shape[0] if hasattr(dataset.X, "shape") else len(dataset.X)
    line = f"Read {counted(n_rows + dataset.unlabelled, 'row')}"
    yield line + f", and left out {dataset.unlabelled:,} without a label" * (dataset.unlabelled > 0)
    if dataset.feature_names is not None:
        yield f"Present or absent: {counted(len(dataset.feature_names), 'column')}"
    by_type = defaultdict(list, text=[dataset.text_column] if dataset.text_column else [])
    for name, kind in types.items():
        is_clock = name in dataset.notations and dataset.notations[name].unit == "clock"
        by_type["clock" if is_clock else kind].append(name)
    for kind, title in _TITLES.items():
        if names := by_type[kind]:
            more = f" and {len(names) - SHOWN:,} more" * (len(names) > SHOWN)
            yield f"{title}: {', '.join(names[:SHOWN])}{more}"
    for name, reason in list(ignored.items())[:SHOWN]:
        yield f"Ignored the column {name!r}: {reason}"
    if len(ignored) > SHOWN:
        yield f"Ignored {counted(len(ignored) - SHOWN, 'more column')}"
