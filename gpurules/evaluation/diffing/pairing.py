"""Which rule of one model became which of another, with their points on one scale."""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from gpurules.evaluation.diffing.likeness import cores, distance, identity, outline
from gpurules.evaluation.metrics.labels import as_class
from gpurules.rules import Model, Rule
from gpurules.rules.rule import Label

Kind: TypeAlias = Literal[
    "added", "removed", "altered", "reweighted", "reordered", "commented", "unchanged"
]

_WIDEST_MOVE = 2
"""If the odds that a row meets a rule change by a larger factor, it is another rule."""


@dataclass
class Entry:
    """A rule of one model, merged with any others that have its conditions and its label."""

    rule: Rule
    label: Label
    """The label as the new model spells it. In a vote of two classes, it is always the second."""
    share: float | None
    """The share of the training rows that the rule covers, if they were counted."""
    is_default: bool
    points: float = 0
    """The points for ``label``, on the new model's scale. A plain rule has 1."""
    indices: list[int] = field(default_factory=list)
    """The positions of the merged rules among the model's rules, followed by its defaults."""
    comment: str = ""


@dataclass
class Pair:
    """A rule in the old model, the new one, or both."""

    old: Entry | None
    new: Entry | None
    kind: Kind = "unchanged"

    @property
    def latest(self) -> Entry:
        entry = self.new or self.old
        assert entry is not None
        return entry

    @property
    def can_change_rows(self) -> bool:
        return self.kind not in ("unchanged", "commented")

    @property
    def effect(self) -> float:
        """The mean change of points over the training rows. An uncounted rule covers them all."""
        sides = [(e.share or 1.0, e.points) if e else (0.0, 0.0) for e in (self.old, self.new)]
        (narrow, narrow_points), (wide, points) = sorted(sides)
        if self.kind == "reordered":
            return narrow
        if self.kind == "reweighted":
            return (narrow + wide) / 2 * abs(points - narrow_points)
        return narrow * abs(points - narrow_points) + (wide - narrow) * abs(points)


class Alignment:
    """Puts two models on common labels and one scale of points, and pairs their rules."""

    def __init__(self, old: Model, new: Model) -> None:
        self.old, self.new = old, new
        # A file spells the label 7 as "7".
        respelled = tuple(dict.fromkeys(as_class(label, new.classes) for label in old.classes))
        if len(respelled) < len(old.classes):
            respelled = old.classes
        self.old_classes = respelled
        self.classes = tuple(dict.fromkeys([*new.classes, *respelled]))
        self.both_vote = old.policy.votes and new.policy.votes
        self.old_point = old.scale / new.scale if self.both_vote else 1.0
        """What a point of the old model is worth in the new model's."""
        self.two_sides = new.label_form == "single" and len(self.classes) == 2

    @cached_property
    def pairs(self) -> list[Pair]:
        """The pairs of all rules and defaults. Those of the new model come first, in its order."""
        old = self._entries(self.old, self.old_classes, self.old_point)
        new = self._entries(self.new, self.new.classes, 1.0)
        if self.both_vote:
            self._level_starts(old, new)
        pairs = [Pair(old.pop(key, None), entry) for key, entry in new.items()]
        pairs += _pair_altered(list(old.values()), [p for p in pairs if not p.old])
        for pair in pairs:
            pair.kind = self._kind(pair)
        if self.old.policy.is_ordered and self.new.policy.is_ordered:
            for pair in _out_of_order([p for p in pairs if p.old and p.new]):
                pair.kind = "altered" if pair.kind == "altered" else "reordered"
        return pairs

    def _entries(
        self, model: Model, classes: Sequence[Label], point: float
    ) -> dict[Hashable, Entry]:
        """Key a model's rules by what they test and say. ``point`` converts to the common scale."""
        spelling, votes = dict(zip(model.classes, classes, strict=True)), model.policy.adds_points
        n_rows = max(rule.covered for rule in model.rules + model.defaults)
        if model.label_form == "single":
            n_rows = max(n_rows, model.training_weight)
        entries: dict[Hashable, Entry] = {}
        defaults = () if model.policy.denies_by_default else model.defaults
        for index, rule in enumerate(model.rules + defaults):
            label = spelling.get(rule.label, rule.label)
            points = rule.points * point if rule.amount is None else rule.amount
            if votes and self.two_sides and label != self.classes[1]:
                label, points = self.classes[1], -points
            is_default = index >= len(model)
            share = rule.covered / n_rows if rule.covered and not is_default else None
            key = (identity(rule), is_default, None if is_default and not votes else label)
            entry = entries.setdefault(key, Entry(rule, label, share, is_default))
            entry.points = entry.points + points if votes else 1
            entry.indices.append(index)
            entry.comment = entry.comment or rule.comment
        if model.policy.votes and not self.both_vote:
            return {self._as_plain(entry): entry for entry in entries.values()}
        return entries

    def _as_plain(self, entry: Entry) -> Hashable:
        """Give a vote's rule the key of the plain rule that says the same, if there can be one."""
        if self.two_sides and entry.points < 0:
            entry.label, entry.points = self.classes[0], -entry.points
        key = (identity(entry.rule), entry.is_default, entry.label)
        return key if entry.points > 0 else (*key, "against")

    def _level_starts(self, old: Mapping[Hashable, Entry], new: Mapping[Hashable, Entry]) -> None:
        """Shift the old starts, so that a difference which moves no probability is not reported."""
        starts = {key: entry for key, entry in old.items() if entry.is_default}
        gaps = [new[key].points - entry.points for key, entry in starts.items() if key in new]
        if self.new.label_form != "single":
            shift = (1 - self.old_point) / 2  # Even odds are at half a point, on either scale.
        else:
            shift = statistics.median_low(gaps) if gaps and not self.two_sides else 0
        for entry in starts.values():
            entry.points += shift

    def _kind(self, pair: Pair) -> Kind:
        old, new = pair.old, pair.new
        if old is None or new is None:
            return "added" if new else "removed"
        if identity(old.rule) != identity(new.rule) or old.label != new.label:
            return "altered"
        if self.old.policy.votes != self.new.policy.votes:
            return "reweighted"
        if not self.new.policy.has_classes and old.points != new.points:
            return "reweighted"
        # Each model has rounded to within half of one of its points.
        if self.both_vote and abs(new.points - old.points) > (1 + self.old_point) / 2 - 1e-9:
            return "reweighted"
        return "commented" if old.comment != new.comment else "unchanged"


def _pair_altered(removed: Sequence[Entry], added: Sequence[Pair]) -> list[Pair]:
    """Pair each added rule with the nearest similar removed one, and return those still removed."""

    def families(entry: Entry) -> Iterator[Hashable]:
        side = entry.label, entry.points > 0, entry.is_default
        yield side, outline(entry.rule)
        if entry.share is not None:  # Only counts can show that an extra condition is minor.
            yield from ((side, core) for core in cores(entry.rule))

    members = defaultdict(list)
    for k, entry in enumerate(removed):
        for family in families(entry):
            members[family].append(k)
    candidates = []
    for j, pair in enumerate(added):
        entry = pair.latest
        for k in {k for family in families(entry) for k in members[family]}:
            if _cover_alike(removed[k].share, entry.share):
                gap = distance(removed[k].rule, entry.rule)
                candidates += [] if gap is None else [(gap, j, k)]
    left = dict(enumerate(removed))
    for _, j, k in sorted(candidates):
        if added[j].old is None and k in left:
            added[j].old = left.pop(k)
    return [Pair(entry, None) for entry in left.values()]


def _cover_alike(first: float | None, second: float | None) -> bool:
    """Whether two rules cover similar shares of the rows. An unknown share is like any other."""
    if first is None or second is None:
        return True
    low, high = sorted((first, second))
    return high * (1 - low) <= _WIDEST_MOVE * low * (1 - high) or low == high


def _out_of_order(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Yield the fewest rules that must have moved: all but a longest increasing subsequence."""
    places = [pair.old.indices[0] for pair in pairs if pair.old]
    ends: list[int] = []
    lengths = []
    for place in places:
        lengths.append(length := bisect.bisect_left(ends, place))
        ends[length : length + 1] = [place]
    wanted = len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            wanted -= 1
        else:
            yield pair
