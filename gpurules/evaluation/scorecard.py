"""`RuleSet.scorecard`: a model's points, laid out by the bins of each column or by label."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.inputs.cells import on_host
from gpurules.evaluation.applying import predictor_of
from gpurules.evaluation.tables import figure, table
from gpurules.prediction.bins import (
    Bin,
    ColumnBins,
    Conditions,
    bins_by_column,
    is_table,
    rules_by_column,
)
from gpurules.prediction.points import (
    Scaling,
    chosen_label,
    even_points,
    has_two_sides,
    points_among,
    points_for,
)
from gpurules.printable import percent
from gpurules.rules import Condition, Model
from gpurules.rules.conditions import expanded
from gpurules.rules.profile import bin_key
from gpurules.rules.rule import Label
from gpurules.rules.spelling import spell_label, spell_name, spell_number

WIDTH = 100
MOST_TOTALS = 20
"""The table of probabilities has about this many lines at most."""
FAR_LOG_ODDS = math.log(1000)
"""The table of probabilities stops at odds of 1,000 to 1 either way."""


class Entry(NamedTuple):
    """A line of the card: the points that a row gets if it meets the conditions."""

    points: float
    conditions: tuple[Condition, ...]
    """A bin without conditions takes every value that is not missing."""
    text: str
    share: float | None = None
    """The share of the training rows that meet them, if the model has counted it."""
    rate: float | None = None
    """Among those rows, the rate of the card's label, or the mean of a regression's target."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Scorecard:
    """What `RuleSet.scorecard` gives. It prints as the card. All its points are scaled alike."""

    label: Label | None = None
    """Between two classes, the one that points count towards, or a scaled score against."""
    start: Mapping[Label, float]
    """The points that every row begins with."""
    by_column: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict)
    """For a table with two classes or a number: each column's bins, of which a row is in one."""
    combinations: tuple[Entry, ...] = ()
    """For the same tables: the rules that test several columns."""
    by_label: Mapping[Label, tuple[Entry, ...]] = field(default_factory=dict)
    """For any other model: the entries that speak for each label, strongest first."""
    risks: Mapping[float, float] = field(default_factory=dict)
    """For two classes: the probability of ``label`` at evenly spaced totals."""
    cut: float | None = None
    """For two classes: the least total, or highest scaled score, that predicts ``label``."""
    target: str | None
    abstention: str | None = None
    """For a vote that abstains: when it does, in words."""
    _model: Model
    _scaling: Scaling

    def score(self, X: object) -> HostArray:
        """Each row's total. A card of several labels gives a column for each."""
        totals = on_host(predictor_of(self._model).totals(X))
        columns = [self._scaling.total(points_among(self._model, totals, k)) for k in self.start]
        return np.stack(columns, axis=1) if columns[1:] else columns[0]

    def spell(self, points: float, sign: str = "+") -> str:
        """Format points with as many decimals as the card has."""
        return f"{points:{sign}z.{self._scaling.decimals}f}"

    def spell_rate(self, entry: Entry) -> str:
        if entry.rate is None:
            return ""
        return figure(float(f"{entry.rate:.4g}")) if self.label is None else percent(entry.rate)

    def __str__(self) -> str:
        parts = [*self._head(), *self._columns(), *self._labels(), *self._foot()]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _head(self) -> Iterator[str]:
        """Yield the sentence that says what the points mean, and where every row starts."""
        start, asked = next(iter(self.start.values())), self._scaling.asked
        if not self._model.classes:
            of = "the prediction" if self.target is None else spell_name(self.target)
            yield f"Amounts that add up to {of}. Every row starts at {self.spell(start, '')}."
        if self.label is None:
            return
        of = "" if self.target is None else f"{spell_name(self.target)} == "
        of += spell_label(self.label)
        if asked is None:
            yield f"Points towards {of}. Every row starts at {self.spell(start)}."
            return
        base, odds, pdo = map(spell_number, asked)
        yield (
            f"At a score of {base} the odds are {odds} to 1 against {of}, and {pdo} more points "
            f"double them.\nEvery row starts at {self.spell(start, '')}."
        )

    def _columns(self) -> Iterator[str]:
        """Yield a block for each column and one for the combinations, all aligned as one table."""
        groups = [(spell_name(name), entries) for name, entries in self.by_column.items()]
        groups += [("Combinations", self.combinations)] * bool(self.combinations)
        every = [entry for _, entries in groups for entry in entries]
        is_counted = any(entry.share is not None for entry in every)
        has_rates = any(entry.rate is not None for entry in every)

        def cells(entry: Entry) -> list[str]:
            share = "" if entry.share is None else percent(entry.share)
            counts = [share] * is_counted + [self.spell_rate(entry)] * has_rates
            return ["", self.spell(entry.points), *counts, entry.text]

        points, rate = ("amount", "mean") if self.label is None else ("points", "rate")
        heads = [["", points, "rows", *[rate] * has_rates, ""]] * is_counted
        lines = iter(table([*heads, *map(cells, every)], ">").split("\n") if every else ())
        if is_counted:
            yield next(lines).rstrip()
        for title, entries in groups:
            listed: Iterable[str] = [next(lines) for _ in entries]
            if all(c.column is not None for entry in entries for c in entry.conditions):
                listed = self._wrapped(entries)  # A column of text may have a thousand rules.
            yield "\n".join([title, *listed])

    def _labels(self) -> Iterator[str]:
        for label, entries in self.by_label.items():
            title = spell_label(label) if self._model.classes else "Rules"
            if self.label is None and self._model.classes:
                title += f" (starts at {self.spell(self.start[label])})"
            yield "\n".join([title, *self._wrapped(entries)])

    def _foot(self) -> Iterator[str]:
        """Yield the table of probabilities, and say at which total the prediction changes."""
        if self.label is None or self.cut is None:
            yield self.abstention or ""
            return
        name, is_scaled = spell_label(self.label), self._scaling.asked is not None
        risks = [[f"{t:{'' if is_scaled else '+'}.12g}", percent(p)] for t, p in self.risks.items()]
        yield table([["score" if is_scaled else "total", f"probability of {name}"], *risks], ">")
        when = f"from a total of {self.spell(self.cut)}"
        if is_scaled:
            when = f"at a score of {self.spell(self.cut, '')} or less"
        yield f"The prediction is {name} {when}. {self.abstention or ''}".rstrip()

    def _wrapped(self, entries: Iterable[Entry]) -> Iterator[str]:
        line = ""
        for cell in (f"{entry} {self.spell(entry.points)}" for entry in entries):
            if line and len(line) + len(cell) + 3 > WIDTH:
                yield f"{line};"
                line = ""
            line = f"{line}; {cell}" if line else f"  {cell}"
        if line:
            yield line


def scorecard(
    model: Model,
    label: Label | None = None,
    base: float | None = None,
    odds: float | None = None,
    pdo: float | None = None,
) -> Scorecard:
    scaling = Scaling.of(model, label, base, odds, pdo)
    shared: dict[str, Any] = {"target": model.target, "_model": model, "_scaling": scaling}
    columns = bins_by_column(model) if is_table(model) else {}
    if model.classes and not has_two_sides(model):
        labels = model.classes if label is None else [chosen_label(model, label)]
        layouts = {k: _Layout(model, k, scaling, columns) for k in labels}
        leads = ", ".join(f"{spell_label(k)} {model.lead_of(k)}" for k in labels)
        return Scorecard(
            start={k: layout.start for k, layout in layouts.items()},
            by_label={k: layout.listed() for k, layout in layouts.items()},
            abstention=_abstention(
                model, f"where the best label is not this many points ahead: {leads}"
            ),
            **shared,
        )
    label = chosen_label(model, label)
    layout = _Layout(model, label, scaling, columns)
    shared["start"] = {label: layout.start}
    if is_table(model):
        shared |= {"by_column": layout.by_column(), "combinations": layout.combinations()}
    if not model.classes:
        return Scorecard(by_label={} if is_table(model) else {label: layout.listed()}, **shared)
    (other,) = (k for k in model.classes if k != label)
    if not is_table(model):
        for_label = [entry for entry in layout.listed() if entry.points * scaling.factor > 0]
        against = [entry for entry in layout.listed() if entry.points * scaling.factor < 0]
        shared["by_label"] = {label: _strongest_first(for_label), other: _strongest_first(against)}
    # A tie goes to the first class.
    cut, other_cut = (max(model.lead_of(k), int(k == model.classes[1])) for k in (label, other))
    low, high = sorted(map(scaling.total, (1 - other_cut, cut - 1)))
    when = f"from {low:+} to {high:+}" if scaling.asked is None else f"from {low} to {high}"
    return Scorecard(
        label=label,
        risks=layout.risks(),
        cut=scaling.total(cut),
        abstention=_abstention(model, when * (cut + other_cut > 1)),
        **shared,
    )


def _abstention(model: Model, when: str) -> str | None:
    if model.abstain is None or not when:
        return None
    return f"It abstains with {spell_label(model.abstain)} {when}."


def _strongest_first(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: -abs(entry.points)))


class _Layout:
    """One label's points, with the rules that test one column added up in that column's bins."""

    def __init__(
        self, model: Model, label: Label, scaling: Scaling, columns: Mapping[str, ColumnBins]
    ) -> None:
        self._model, self._label, self._scaling, self._columns = model, label, scaling, columns
        self._start, of_rule = points_for(model, label)
        self.start = scaling.total(self._start)
        self._of_bins: dict[str, list[int]] = {}
        self._of_others: dict[Conditions, int] = {}
        for name, indices in rules_by_column(model, of_rule).items():
            rules = [(model[index].conditions, of_rule[index]) for index in indices]
            if name is not None and name in columns:
                self._of_bins[name] = columns[name].points(rules)
            else:
                self._of_others.update(rules)

    def by_column(self) -> dict[str, tuple[Entry, ...]]:
        """List each column's bins. Those whose points vary most come first, and text last."""
        bins = {name: self._bins(name) for name in self._of_bins}
        order = sorted(bins, key=lambda name: -_spread(bins[name]))
        terms = defaultdict[str, list[Entry]](list)
        for entry in self._others():
            if (name := self._text_column(entry)) is not None:
                terms[name].append(entry)
        return {name: bins[name] for name in order} | {k: tuple(v) for k, v in terms.items()}

    def combinations(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self._others() if self._text_column(entry) is None)

    def listed(self) -> tuple[Entry, ...]:
        """List every bin and rule that has points, with the strongest for the label first."""
        bins = (entry for name in self._of_bins for entry in self._bins(name) if entry.points)
        factor = self._scaling.factor
        return tuple(sorted([*bins, *self._others()], key=lambda entry: -entry.points / factor))

    def risks(self) -> dict[float, float]:
        """Give the label's probability at round totals, within those that a row can reach."""
        model, scaling = self._model, self._scaling
        choices = [*self._of_bins.values(), *([0, n] for n in self._of_others.values())]
        least, most = (self._start + int(sum(map(end, choices))) for end in (min, max))
        even, far = even_points(model, self._label), math.ceil(FAR_LOG_ODDS / model.scale)
        ends = min(max(least, even - far), most), max(min(most, even + far), least)
        low, high = sorted(map(scaling.total, ends))
        steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
        step = next(step for step in steps if (high - low) / step < MOST_TOTALS)
        totals = range(math.floor(low / step) * step, math.ceil(high) + step, step)
        log_odds = [(scaling.points_at(total) - even) * model.scale for total in totals]
        return {t: (1 + math.tanh(x / 2)) / 2 for t, x in zip(totals, log_odds, strict=True)}

    def _text_column(self, entry: Entry) -> str | None:
        """Name the column of text that the entry tests, if it tests that column alone."""
        name, *others = {member.column for member in expanded(entry.conditions)}
        return None if others or name in self._of_bins else name

    def _bins(self, name: str) -> tuple[Entry, ...]:
        column, points = self._columns[name], self._of_bins[name]
        counts = [self._counts(bin.conditions) for bin in column.bins]
        if not column.bins[0].conditions and counts[0] and counts[-1]:
            # A bin without conditions was counted as all the rows, so take the missing ones out.
            counts[0] = (counts[0][0] - counts[-1][0], counts[0][1] - counts[-1][1])
        return tuple(
            self._entry(points[group[0]], column.joined(group), [counts[n] for n in group])
            for group in column.with_equal(points)
        )

    def _others(self) -> list[Entry]:
        entries = (
            self._entry(points, Bin(when, " AND ".join(map(str, when))), [self._counts(when)])
            for when, points in self._of_others.items()
        )
        return sorted(entries, key=lambda entry: -entry.points)

    def _counts(self, conditions: Conditions) -> tuple[float, float] | None:
        """Look up a bin's share of the rows, and that times its mean target, for summing."""
        profile = self._model.profile
        if profile is None or not profile.bins or (key := bin_key(conditions)) not in profile.bins:
            return None
        share, mean = profile.bins[key]
        return share, share and share * (math.nan if mean is None else mean)

    def _entry(self, points: int, bin: Bin, counts: Sequence[tuple[float, float] | None]) -> Entry:
        """Make a line of the card from the `_counts` of the bins that it joins."""
        entry = Entry(self._scaling.step(points), *bin)
        if None in counts:
            return entry
        share, total = map(sum, zip(*filter(None, counts), strict=True))
        if not share or math.isnan(total):
            return entry._replace(share=share)
        is_first_class = self._model.classes[:1] == (self._label,)
        return entry._replace(
            share=share, rate=1 - total / share if is_first_class else total / share
        )


def _spread(bins: Sequence[Entry]) -> float:
    """The mean absolute deviation of a column's points. Without counts, all bins weigh the same."""
    points = np.array([entry.points for entry in bins], float)
    shares = [1 / len(bins) if entry.share is None else entry.share for entry in bins]
    return float(np.abs(points - points @ shares) @ shares)
