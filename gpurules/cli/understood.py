"""What a command made of its data, in a few lines."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from gpurules.cli.terminal import counted, note
from gpurules.errors import IgnoredColumnWarning
from gpurules.readers import Dataset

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
