"""The options that name a command's data, and reading it as a learner or a model needs it."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from gpurules.cli import options, terminal
from gpurules.cli.options import option
from gpurules.errors import IgnoredColumnWarning, InputError
from gpurules.files import is_folder
from gpurules.printable import counted
from gpurules.readers import Dataset, ReadOptions, read, read_batches
from gpurules.readers.dataset import FOLDER_TEXT

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet
    from gpurules.rules.schema import Column, ColumnType


MOST_LISTED = 10
_TYPE_TITLES = {
    "number": "Numbers",
    "clock": "Times of day, in hours",
    "date": "Dates",
    "boolean": "Booleans",
    "category": "Categories",
    "text": "Text",
}


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """A file to learn from, and the roles of its columns."""

    data: options.DataFile
    target: Annotated[
        list[str] | None,
        option(
            "COLUMN",
            "The column of labels or, repeated, a column of 0 and 1 for each. fastText, ARFF, "
            "svmlight and folders need none.",
        ),
    ] = None
    text: options.Text = None
    texts: Annotated[
        list[str] | None, option("COLUMN", "Read this column of the table as text. Repeatable.")
    ] = None
    drop: options.Drop = None
    reading: ReadOptions

    def read(self, path: Path | None = None, is_quantity: bool | None = False) -> Dataset:
        """Read the file or, on a cluster, the ``path`` of one of the files that it matches."""
        return read_labelled(
            path or self.data,
            self.target,
            self.text,
            self.reading,
            drop=self.drop or [],
            texts=self.texts or [],
            is_quantity=is_quantity,
        )


@dataclass(frozen=True, kw_only=True)
class LabelledData:
    """A file to score a model on. Its columns are by default those that the model was fitted to."""

    data: options.DataFile
    target: options.OtherTarget = None
    text: options.OtherText = None
    reading: ReadOptions

    def read_for(self, rules: RuleSet) -> tuple[RuleSet, Dataset]:
        """Read the file as the model needs it, and return it with the `aligned` rules."""
        dataset = read_labelled(
            self.data,
            self.target or rules.target,
            text_column(rules, self.text, self.data),
            self.reading,
            model=rules,
            is_quantity=not rules.policy.has_classes,
        )
        return aligned(rules, dataset), dataset


def read_labelled(
    path: Path,
    target: str | Sequence[str] | None,
    text: str | None,
    reading: ReadOptions,
    *,
    drop: Sequence[str] = (),
    texts: Sequence[str] = (),
    model: RuleSet | None = None,
    is_quantity: bool | None = False,
) -> Dataset:
    """Read the documents of a folder or of the column ``text``, or else the whole table.

    Where ``is_quantity`` is None, a target of numbers is a quantity if any has a fraction.
    """
    from gpurules.readers.labels import as_numbers, distinct_numbers

    if text is not None and texts:
        raise InputError("give either --text, for one column alone, or --texts, not both")
    types = None if model is None else column_types(model)
    dataset = read(
        path,
        target=target,
        text=texts if text is None else [text],
        drop=drop,
        # Giving types leaves the other columns unparsed, so nothing in them can get in the way.
        types=types if text is None else {text: "text"},
        labelled=True,
        multi_label=model is not None and model.label_form != "single",
        options=reading,
        model=model,
    )
    if is_quantity is None:
        is_quantity = any(number % 1 for number in distinct_numbers(dataset))
    dataset = as_numbers(dataset) if is_quantity else dataset
    return _documents(dataset, dataset.text_column if text is None and types is None else text)


def fit_parameters(dataset: Dataset) -> dict[str, Any]:
    """The arguments that a file gives an estimator's ``fit``, besides ``X`` and ``y``."""
    return {"sample_weight": dataset.weights, "feature_names": dataset.feature_names}


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def read_for_model(
    path: Path, rules: RuleSet, text: str | None, reading: ReadOptions
) -> Iterator[tuple[RuleSet, Any]]:
    """Yield each batch of an unlabelled file, with the `aligned` rules."""
    text = text_column(rules, text, path)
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
    """The tested columns' types in training. A new guess could read the category 007 as a number.

    A column that no rule tests any more, after an edit, need not be in the file.
    """
    tested = {member.subject for r in rules for c in r.conditions for member in c.members}
    return {column.name: column.type for column in rules.schema.columns if column.name in tested}


def with_notations(rules: RuleSet, dataset: Dataset) -> RuleSet:
    """Record in the model how the file wrote its values, since the learner saw them typed."""

    def with_notation(column: Column) -> Column:
        read = dataset.notations.get(column.name, column.notation)
        return replace(column, notation=column.notation.joined(read))

    columns = tuple(c if c.type == "text" else with_notation(c) for c in rules.schema.columns)
    schema = replace(rules.schema, columns=columns, text_column=dataset.text_column)
    return replace(rules, target=dataset.target, schema=schema)


def aligned(rules: RuleSet, dataset: Dataset) -> RuleSet:
    """Adapt the rules to one file: its ``--missing`` spellings, and its order of matrix columns."""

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


def without_ignored_warning() -> AbstractContextManager[object]:
    """Silence the warning about ignored columns, which `note_understood` lists instead."""
    return warnings.catch_warnings(action="ignore", category=IgnoredColumnWarning)


def note_understood(dataset: Dataset, estimator: Any) -> None:
    """Tell the user how many rows were read, each column's type, and what was ignored."""
    for line in _summary_lines(dataset, estimator.column_types_, estimator.ignored_columns_):
        terminal.note(line)


def _summary_lines(
    dataset: Dataset, types: Mapping[str, str], ignored: Mapping[str, str]
) -> Iterator[str]:
    line = f"Read {counted(count_rows(dataset.X) + dataset.unlabelled, 'row')}"
    yield line + f", and left out {dataset.unlabelled:,} without a label" * (dataset.unlabelled > 0)
    if dataset.feature_names is not None:
        yield f"Present or absent: {counted(len(dataset.feature_names), 'column')}"
    by_type = defaultdict(list, text=[dataset.text_column] if dataset.text_column else [])
    for name, kind in types.items():
        is_clock = name in dataset.notations and dataset.notations[name].unit == "clock"
        by_type["clock" if is_clock else kind].append(name)
    for kind, title in _TYPE_TITLES.items():
        if names := by_type[kind]:
            more = f" and {len(names) - MOST_LISTED:,} more" * (len(names) > MOST_LISTED)
            yield f"{title}: {', '.join(names[:MOST_LISTED])}{more}"
    for name, reason in list(ignored.items())[:MOST_LISTED]:
        yield f"Ignored the column {name!r}: {reason}"
    if len(ignored) > MOST_LISTED:
        yield f"Ignored {counted(len(ignored) - MOST_LISTED, 'more column')}"
