"""How one table writes numbers and dates, learnt from the cells that leave no doubt."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gpurules.rules.schema import Notation

T = TypeVar("T")

_DEFAULT = {"decimal_mark": "."}
"""The settings that a model has if it records none."""


class CellError(Exception):
    """A cell cannot be read. The caller knows where the cell is, and reports it with a remedy."""

    def __init__(self, column: str, text: str, problem: str, setting: str | None = None) -> None:
        super().__init__(problem)
        self.column, self.text = column, text
        self.setting = setting
        """The setting that would help: ``decimal_mark``, ``date_order``, ``type`` or ``scale``."""


class Ambiguous(CellError):
    """A column fits two readings, and the other columns may yet show which is right."""


@dataclass
class Conventions:
    """Chooses each column's decimal mark and date order.

    The first of these that has an answer decides: the user, the column's own cells, other columns
    that show a change since training, the model, and what is usual.
    """

    given: Notation = field(default_factory=Notation)
    remembered: Mapping[str, Notation] = field(default_factory=dict)
    point_is_usual: bool = True
    rescaled: Collection[str] = ()
    """Columns that the user allows to have gained or lost their per cent signs since training."""
    last_try: bool = False
    """Whether every other column has been seen, so that no more evidence will come."""
    _seen: dict[str, set[str]] = field(default_factory=dict)
    _changed: dict[str, set[str]] = field(default_factory=dict)
    _chosen: dict[tuple[str, str], str] = field(default_factory=dict)
    """The choices so far, by setting and column, so that later batches are read like the first."""

    def of(self, column: str) -> Notation:
        """Return the notation that the model remembers, with the user's overrides."""
        notation = self.remembered.get(column, Notation())
        return replace(notation, missing=self.given.missing) if self.given.missing else notation

    def fixed(self, setting: str, column: str) -> str | None:
        return getattr(self.given, setting) or self._chosen.get((setting, column))

    def learn(self, setting: str, column: str, choice: str) -> None:
        self._chosen[setting, column] = choice
        self._seen.setdefault(setting, set()).add(choice)
        if choice != (getattr(self.of(column), setting) or _DEFAULT.get(setting, choice)):
            self._changed.setdefault(setting, set()).add(choice)

    def shown(self, setting: str) -> str | None:
        """Return the user's setting, or else the one that all the unambiguous columns agree on."""
        return getattr(self.given, setting) or _only(self._seen.get(setting))

    def choose(
        self,
        setting: str,
        column: str,
        texts: Sequence[str],
        readings: Mapping[str, Sequence[Any]],
        usual: str | None = None,
    ) -> str | None:
        """Choose between two readings of a column, or return None if they give the same values.

        A reading has a value for each text, or None where the text does not fit it.
        """
        if choice := self.fixed(setting, column):
            return choice
        choice, other = sorted(readings, key=lambda choice: readings[choice].count(None))
        best, rival = readings[choice], readings[other]
        if best == rival:
            return None
        differing = [(t, a) for t, a, b in zip(texts, best, rival, strict=True) if a != b]
        for text, value in differing:
            if value is None:
                raise CellError(column, text, "does not agree with the rest of its column", setting)
        if None in best:
            return choice  # The column will be refused or kept as words, so it is no evidence.
        if None in rival:
            self.learn(setting, column, choice)
            return choice
        if remembered := getattr(self.of(column), setting):
            settled = _only(self._changed.get(setting)) or remembered
        else:
            settled = self.shown(setting) or usual
        if settled is None or not self.last_try:
            raise Ambiguous(column, differing[0][0], "is ambiguous", setting)
        self._chosen[setting, column] = settled
        return str(settled)

    def read_all(self, readers: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """Read every column. An ambiguous one is tried again once the others have been seen."""
        columns: dict[str, T] = {}
        for last_try in (False, True):
            self.last_try = last_try
            for name in [name for name in readers if name not in columns]:
                try:
                    columns[name] = readers[name]()
                except Ambiguous:
                    if self.last_try:
                        raise
        return {name: columns[name] for name in readers}


def _only(choices: set[str] | None) -> str | None:
    return next(iter(choices)) if choices and len(choices) == 1 else None
