"""How one file writes numbers and dates, learnt from the cells that leave no doubt."""

from dataclasses import dataclass, field

import polars as pl

from gpurules.readers.options import ReadOptions, flag

Readings = dict[str, pl.Series]


class CellError(Exception):
    """One cell of a column cannot be read. Whoever knows the row's line reports it."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class ConventionError(CellError):
    """A column has two readings and fits neither, or both."""

    def __init__(self, row: int, problem: str, any_reading: pl.Series) -> None:
        super().__init__(row, problem)
        self.any_reading = any_reading
        """Null only where a cell fits neither."""


@dataclass
class Conventions:
    options: ReadOptions
    point_is_usual: bool = True
    last_try: bool = False
    """Whether every other column has been seen, so that no more evidence will come."""
    _seen: dict[str, set[str]] = field(default_factory=dict)
    _chosen: dict[tuple[str, str], str] = field(default_factory=dict)
    """By setting and column, so that a later batch is read like the first."""

    def fixed(self, setting: str, column: str) -> str | None:
        return getattr(self.options, setting) or self._chosen.get((setting, column))

    def learn(self, setting: str, column: str, choice: str) -> None:
        self._seen.setdefault(setting, set()).add(choice)
        self._chosen[setting, column] = choice

    def choose(
        self, setting: str, cells: pl.Series, readings: Readings, usual: str | None = None
    ) -> pl.Series:
        """The right one of two readings of a column, each null where a cell does not fit it."""
        if choice := self.fixed(setting, cells.name):
            return readings[choice]
        choice, other = sorted(readings, key=lambda choice: readings[choice].null_count())
        best, rival = readings[choice], readings[other]
        if best.equals(rival):
            return best
        advice = " or ".join(f"{flag(setting)} {value!r}" for value in readings)
        if (mixed := best.is_null() & rival.is_not_null()).any():
            problem = f"does not agree with the rest of its column; correct it, or give {advice}"
            raise ConventionError(first(mixed), problem, best.fill_null(rival))
        if best.null_count() > cells.null_count():
            return best  # it will be refused or kept as words, and so is no evidence
        if best.null_count() == rival.null_count():
            if (settled := self.elsewhere(setting, usual)) is None:
                raise ConventionError(first(best != rival), f"is ambiguous; give {advice}", best)
            choice = settled
        self.learn(setting, cells.name, choice)
        return readings[choice]

    def elsewhere(self, setting: str, usual: str | None) -> str | None:
        if not self.last_try:
            return None
        seen = self._seen.get(setting, set())
        return next(iter(seen)) if len(seen) == 1 else usual


def first(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])
