"""`positive`, `monotone` and `forbid`: the constraints that a fit obeys and its model remembers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, Self

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.encoding.encoded import Encoded
from gpurules.encoding.features import ColumnNames, Terms
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import InputError
from gpurules.estimators.parameters import class_number, read_names
from gpurules.evaluation.metrics.labels import as_class
from gpurules.prediction.points import positive_label
from gpurules.rules import Model
from gpurules.rules.rule import Label


def read_forbidden(forbid: object) -> list[str]:
    return read_names("forbid", forbid, "terms or column names")


def read_monotone(monotone: object) -> dict[str, int]:
    """Return the columns that have a direction, each with +1 or -1."""
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping) or not all(
        isinstance(name, str) and direction in (-1, 0, 1) for name, direction in monotone.items()
    ):
        raise InputError(f'monotone must be like {{"column": +1, "other": -1}}, not {monotone!r}')
    return {name: int(direction) for name, direction in monotone.items() if direction}


class Constraints(NamedTuple):
    """The three parameters. An update inherits from its earlier model any that is not given."""

    positive: Label | None
    monotone: Mapping[str, int]
    forbid: Sequence[str]
    inherited: Collection[str] = ()
    """The names of the inherited parameters, whose columns the new data may lack."""

    @classmethod
    def of(cls, estimator: Any, start: Model | None, targets: Targets) -> Self:
        """Read them from an estimator, and from the model that it starts from, if there is one."""
        given = {name: getattr(estimator, name, None) for name in cls._fields[:3]}
        inherited = [] if start is None else [name for name in given if given[name] is None]
        positive, classes = given["positive"], targets.classes.tolist()
        monotone, forbid = read_monotone(given["monotone"]), read_forbidden(given["forbid"])
        if positive is not None:
            positive = classes[class_number("positive is", positive, classes)]
        elif start is not None and start.positive is not None and targets.form == "single":
            old = as_class(start.positive, classes)
            positive = classes[class_number("the positive class of start_from is", old, classes)]
        if start is not None and "monotone" in inherited:
            # The directions are those of one class, so they turn if the other becomes positive.
            was = positive_label(start)
            turns = positive is not None and was is not None and as_class(was, classes) != positive
            monotone = {name: -sign if turns else sign for name, sign in start.monotone}
        if start is not None and "forbid" in inherited:
            forbid = list(start.forbid)
        return cls(positive, monotone, forbid, inherited)

    def as_fields(self) -> dict[str, Any]:
        """Return them as a `Model` holds them, sorted so that their given order does not matter."""
        monotone = sorted((str(name), sign) for name, sign in self.monotone.items())
        forbid = sorted(set(map(str, self.forbid)))
        return {"positive": self.positive, "monotone": tuple(monotone), "forbid": tuple(forbid)}

    def forbidden_items(self, encoded: Encoded) -> HostArray:
        """Find the forbidden items. An unknown term is harmless; an unknown column is refused."""
        columns = encoded.names
        if columns is not None and not any(isinstance(f, Terms) for f in encoded.features):
            # The names that come with a 0/1 matrix are a vocabulary.
            is_vocabulary = columns.given and not (encoded.types or encoded.column_names)
            if not is_vocabulary:
                self._require_columns("forbid", self.forbid, columns)
        return np.concatenate([np.zeros(0, np.int64), *map(encoded.items_of, self.forbid)])

    def trend(
        self, engine: Engine, encoded: Encoded, targets: Targets
    ) -> Callable[[int], int] | None:
        """Make `Task.trend`, which gives each item's direction under ``monotone``."""
        if not self.monotone:
            return None
        whose = "monotone" + ", which start_from has," * ("monotone" in self.inherited)
        if targets.form == "single" and targets.labels.n_outputs > 1:
            raise InputError(f"{whose} needs two classes, but y has {len(targets.classes)}")
        if encoded.names is None:
            raise InputError(f"{whose} names columns of a table or a matrix, but X is documents")
        self._require_columns("monotone", self.monotone, encoded.names)
        by_item: dict[int, int] = {}
        is_for_first = self.positive is not None and self.positive == targets.classes[0]
        for name, direction in self.monotone.items():
            kind, sign = encoded.types.get(name), -direction if is_for_first else direction
            for item in encoded.items_of(name).tolist():
                run = engine.run_of(item)
                if run is not None and (item >= run.known_stop or run.known_stop - run.start < 2):
                    continue  # Missing values have no place in the order.
                if kind == "text" or not (run is None or run.ordered or kind == "boolean"):
                    what = "text" if kind == "text" else "category"
                    raise InputError(
                        f"{whose} names {name!r}, but it is {what} and has no order: give it as "
                        "numbers, an ordered pandas Categorical of text, or a Polars Enum"
                    )
                is_false = kind == "boolean" and not encoded.condition(ItemCondition(item)).value
                by_item[item] = -sign if is_false else sign
        return lambda item: by_item.get(item, 0)

    def _require_columns(self, parameter: str, names: Collection[str], found: ColumnNames) -> None:
        for name in () if parameter in self.inherited else names:
            if found.position(name) is None:
                near = get_close_matches(name, found.given or (), n=1)
                hint = f"; did you mean {near[0]!r}?" if near else ""
                raise InputError(f"{parameter} names {name!r}, but there is no such column{hint}")
