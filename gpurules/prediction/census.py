"""Counts the values of the tested columns, and warns where new data is unlike the training data."""

import os
import re
import threading
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from gpurules.backends.arrays.device import Array, Device
from gpurules.encoding.inputs import Documents
from gpurules.encoding.inputs.cells import Cells, Numbers
from gpurules.errors import RuleWarning
from gpurules.prediction.masks.tables import Gaps
from gpurules.printable import counted, percent
from gpurules.rules.conditions import Cut, Equality, Missing, Threshold, Within
from gpurules.rules.model import Model
from gpurules.rules.profile import ColumnProfile
from gpurules.rules.schema import Column
from gpurules.rules.spelling import shown

LARGE_BATCH = 200
FEWEST_EXPECTED = 10
"""A category is missed only if this many rows should have it. Chance does that to one batch in
22,000."""
MOST_COUNTED = 10_000
MOST_LISTED = 5
NEAR, CLOSE = 0.5, 0.8
"""The `difflib` ratios at which a spelling is suggested, and at which one is suspected."""
FAR_ABOVE = 3
"""A fraction is suspect if it is above 1, and above this multiple of the highest threshold."""
_SPACING = re.compile(r"[\s_\xad\u200b-\u200f\u2060\ufeff]+|(?<=\w)-(?=\w)|^0+(?=\d+$)")
_COUNTING = threading.Lock()
"""Guards the counts of numeric columns, whose rows threads share. Others have one thread each."""
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock while a thread holds it.
    os.register_at_fork(
        before=_COUNTING.acquire,
        after_in_parent=_COUNTING.release,
        after_in_child=_COUNTING.release,
    )


class Expectation:
    """What a model's rules need of the data."""

    def __init__(self, model: Model) -> None:
        self.profiles = model.profile.columns if model.profile else {}
        self.categories: dict[str, dict[str, float | None]] = defaultdict(dict)
        """By column, each tested category with the least share of the training rows that the rules'
        counts prove it had. The share is None if only rules without counts test it."""
        types = {column.name: column.type for column in model.schema.columns}
        self.only_missing = set(types)
        """The columns in which no condition needs a value."""
        self.ceilings = {c.name: 1.0 for c in model.schema.columns if c.notation.unit == "%"}
        """For each column of percentages, the value above which a fraction is suspect."""
        total = model.training_weight
        for index, rule in enumerate(model if types else ()):
            for condition in rule.conditions:
                is_needed = isinstance(condition, Equality) and not condition.negated
                share = rule.covered / total if is_needed and total else 0.0
                for member in condition.members:
                    name = member.subject
                    if not isinstance(member, Missing):
                        self.only_missing.discard(name)
                    if name in self.ceilings and isinstance(member, Threshold | Within):
                        cuts = np.abs(np.array(member.value, float, ndmin=1))
                        highest = FAR_ABOVE * cuts[np.isfinite(cuts)].max(initial=0)
                        self.ceilings[name] = max(self.ceilings[name], float(highest))
                    if types.get(name) == "category" and isinstance(member.value, str):
                        # A cut names no category, so one of its members cannot be misspelt.
                        least = 0.0 if isinstance(condition, Cut) else None
                        held = self.categories[name].setdefault(member.value, least)
                        if rule.covered and index not in model.stale:
                            self.categories[name][member.value] = max(share, held or 0.0)
        self._by_bare: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, tested in self.categories.items():
            for category in tested:
                self._by_bare[name, _bare(category)].append(category)

    def is_new(self, name: str, category: str) -> bool:
        """Whether neither the rules nor the common categories of training have it."""
        profile = self.profiles.get(name)
        is_tested = category in self.categories.get(name, ())
        return not is_tested and (profile is None or profile.share_of(category) is None)

    def respelled_by(self, name: str, category: str) -> list[str]:
        """Return the tested categories from which a new one differs only in case or spacing."""
        tested = self.categories.get(name)
        if not tested or category in tested:
            return []
        alike = self._by_bare.get((name, _bare(category)), [])
        return alike if alike and self.is_new(name, category) else []


class Gone(NamedTuple):
    """A category or a whole column that the rules test, but that the new rows lack."""

    column: str
    category: str | None
    """The category, or None if the column has no values at all."""
    share: float | None
    """The share of the training rows that had it, if that is known."""
    nearest: str | None = None

    def __str__(self) -> str:
        column, share = shown(self.column), percent(self.share or 0)
        if self.category is None:
            had = f" ({share} of training rows had one)" * (self.share is not None)
            return f"no row has a value in {column}{had}"
        notes = [f"{share} of training rows had it"] * (self.share is not None)
        notes += [f"the nearest spelling is {shown(self.nearest)}"] * (self.nearest is not None)
        noted = f" ({', '.join(notes)})" if notes else ""
        return f"no row has {shown(self.category)} in {column}{noted}"


class Census:
    """Counts of the values in the tested columns, which add up over batches."""

    def __init__(self, expected: Expectation) -> None:
        self.expected = expected
        self.rows = 0
        self.missing: Counter[str] = Counter()
        self.categories: dict[str, Counter[str]] = {}
        self.unspelled: set[str] = set()
        """Columns of categories that came as numbers, so that their spelling is unknown."""
        self.respelled: Counter[tuple[str, str, str]] = Counter()
        """The number of rows by column, tested category, and the other spelling that the rows
        have."""
        self.inflated: Counter[str] = Counter()
        """For each column of percentages, how many more non-zero values are above its ceiling than
        not."""

    def count(self, device: Device, column: Column, cells: Cells | Gaps | Documents) -> None:
        name = column.name
        if isinstance(cells, Documents):
            self.missing[name] += int(np.count_nonzero(cells.sizes == 0))
        elif isinstance(cells, Numbers):
            missing = _count(device, device.xp.isnan(cells.values))
            self.count(device, column, Gaps(cells.values.shape[0], missing))
            if ceiling := self.expected.ceilings.get(name):
                sizes = device.xp.abs(cells.values)
                surplus = 2 * _count(device, sizes > ceiling) - _count(device, sizes > 0)
                with _COUNTING:
                    self.inflated[name] += surplus
        elif isinstance(cells, Gaps):
            with _COUNTING:
                self.missing[name] += cells.n_missing
                self.unspelled.update([name] * (cells.n_missing < cells.n_rows))
        else:
            by_code = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)
            missing, *counts = by_code.tolist()
            found = {value: n for value, n in zip(cells.values, counts, strict=True) if n}
            self.missing[name] += missing + (0 if column.type == "category" else found.get("", 0))
            if column.type == "category":
                spelled = {value: n for value, n in found.items() if isinstance(value, str)}
                self.unspelled.update([name] * (len(spelled) < len(found)))
                self._add_categories(name, Counter(spelled))
                for value, n_rows in spelled.items():
                    for category in self.expected.respelled_by(name, value):
                        self.respelled[name, category, value] += n_rows

    def merge(self, other: "Census") -> None:
        self.rows += other.rows
        self.missing.update(other.missing)
        self.unspelled |= other.unspelled
        self.respelled.update(other.respelled)
        self.inflated.update(other.inflated)
        for name, counts in other.categories.items():
            self._add_categories(name, counts)

    def spelled(self) -> dict[str, Counter[str]]:
        return {name: n for name, n in self.categories.items() if name not in self.unspelled}

    def gone(self) -> Iterator[Gone]:
        """Yield what the rules test and the rows lack, unless chance could explain that."""
        spelled, is_large = self.spelled(), self.rows >= LARGE_BATCH
        for name, missing in sorted(self.missing.items()):
            profile = self.expected.profiles.get(name)
            if missing < self.rows:
                tested = self.expected.categories.get(name, ()) if name in spelled else ()
                for category in tested if is_large or self.respelled else ():
                    if category not in spelled[name]:
                        yield from self._absent(name, category, profile, is_large)
            elif is_large and name not in self.expected.only_missing:
                share = None if profile is None else 1 - profile.missing
                if share is None or share * self.rows >= FEWEST_EXPECTED:
                    yield Gone(name, None, share)

    def warn(self, stacklevel: int = 1) -> None:
        gone = sorted(self.gone(), key=lambda one: -(one.share or 1))
        title = f"the rules test something that is not in these {self.rows:,} rows"
        _warn(title, list(map(str, gone)), stacklevel + 1)
        self.warn_of_misreadings(stacklevel + 1, gone)

    def warn_of_misreadings(self, stacklevel: int = 1, said: Collection[Gone] = ()) -> None:
        """Give the warnings that hold for any part of the data, whatever the other rows are."""
        named = {(one.column, one.category, one.nearest) for one in said}
        respelled = [
            f"{shown(value)} is not {shown(category)} in {shown(name)} ({counted(n, 'row')})"
            for (name, category, value), n in self.respelled.most_common()
            if (name, category, value) not in named
        ]
        _warn("the rules take another spelling for another category", respelled, stacklevel + 1)
        inflated = [
            f"most values of {shown(name)} are above {self.expected.ceilings[name]:.0%}"
            for name, surplus in sorted(self.inflated.items())
            if surplus > 0
        ]
        title = "the rules were learned from percentages, so they read the number 5 as 500%"
        _warn(title, inflated, stacklevel + 1)

    def _absent(
        self, name: str, category: str, profile: ColumnProfile | None, is_large: bool
    ) -> Iterator[Gone]:
        """Yield a category that no row has, if it was respelled or should surely have occurred."""
        tested, found = self.expected.categories[name], self.categories[name]
        share = None if profile is None else profile.share_of(category)
        least = tested[category] if share is None else share
        # Only a new category can be a respelling of one that training had.
        rivals: Collection[str] = found
        if least is not None:
            rivals = [c for c in found if self.expected.is_new(name, c)]
        if alike := [value for *of, value in self.respelled if of == [name, category]]:
            yield Gone(name, category, share, alike[0])
        elif is_large and (least is None or least * self.rows >= FEWEST_EXPECTED):
            # Where training is known, any new category is a suspect.
            yield Gone(name, category, share, nearest(category, rivals, NEAR * (share is None)))
        elif is_large and share is None and (close := nearest(category, rivals, CLOSE)):
            yield Gone(name, category, share, close)

    def _add_categories(self, name: str, counts: Counter[str]) -> None:
        found = self.categories.setdefault(name, Counter())
        found.update(counts)
        if len(found) > MOST_COUNTED:
            tested = {c: found[c] for c in self.expected.categories.get(name, ()) if c in found}
            self.categories[name] = Counter(dict(found.most_common(MOST_COUNTED // 2)) | tested)


def nearest(category: str, among: Collection[str], cutoff: float = NEAR) -> str | None:
    by_folded = {other.casefold(): other for other in among}
    found = get_close_matches(category.casefold(), by_folded, 1, cutoff)
    return by_folded[found[0]] if found else None


def _bare(category: str) -> str:
    """Strip the case, spacing and leading zeros, which a new source of data most often changes."""
    return _SPACING.sub("", unicodedata.normalize("NFKC", category).casefold())


def _count(device: Device, mask: Array) -> int:
    return int(device.download(device.xp.count_nonzero(mask)))


def _warn(title: str, findings: list[str], stacklevel: int) -> None:
    if findings:
        listed = findings[:MOST_LISTED]
        listed += [f"and {len(findings) - MOST_LISTED} more"] * (len(findings) > MOST_LISTED)
        warnings.warn(f"{title}: {'; '.join(listed)}", RuleWarning, stacklevel=stacklevel + 1)
