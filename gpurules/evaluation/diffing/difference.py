"""The `Diff` between two models, and how it prints."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from gpurules.errors import require_count
from gpurules.evaluation.diffing.likeness import spell_conditions
from gpurules.evaluation.diffing.pairing import Kind
from gpurules.evaluation.explaining.explanation import rule_dict
from gpurules.evaluation.tables import attributes, numbered_from_one, table
from gpurules.printable import counted, percent, significant
from gpurules.rules import Rule
from gpurules.rules.rule import Label
from gpurules.rules.spelling import quote, spell_comments, spell_label

LISTED_CHANGES = 20
_LISTED_LABELS = 8
_LONGEST_SETTING = 60
_SIGNIFICANCE_LEVEL = 0.05
_KINDS = ("added", "removed", "altered", "reweighted", "reordered", "commented")


@dataclass(frozen=True)
class RuleChange:
    """One rule in the old model, the new one, or both."""

    kind: Kind
    """``added``, ``removed``, ``altered``, ``reweighted``, ``reordered`` or ``commented``."""
    label: Label
    """The rule's label. In a vote of two classes, it is the one that its latest points favour."""
    old: Rule | None
    new: Rule | None
    old_number: int | None
    """The rule's line among the printed rules, counted from 1."""
    new_number: int | None
    old_points: float | None
    """The points for ``label`` on the new model's scale, or the amount. A plain rule has none."""
    new_points: float | None
    effect: float
    """The change of points, or 1 for a plain rule, times the share of training rows covered."""
    is_default: bool
    """Whether this is a vote's ``START`` or a list's ``OTHERWISE``."""
    rows: int | None = None
    """With data, the changed predictions that owe more to this change than to any other."""
    better: int | None = None
    """With labels, those of ``rows`` that are now nearer the truth."""
    worse: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Under ``old`` and ``new``, each rule has the label and points of its model."""
        sides = {"old": (self.old_number, self.old), "new": (self.new_number, self.new)}
        names = ("kind", "label", "old_points", "new_points", "effect", "is_default")
        return attributes(self, *names, "rows", "better", "worse") | {
            side: rule and rule_dict(number or 0, rule) for side, (number, rule) in sides.items()
        }

    def __str__(self) -> str:
        old, rule = self.old, self.new or self.old
        assert rule is not None
        votes = self.old_points is not None or self.new_points is not None
        head = spell_conditions(rule, old if self.kind == "altered" else None)
        head = head or ("ALWAYS" if not self.is_default else "START" if votes else "OTHERWISE")
        text = f"{head} => {spell_label(self.label)}" if rule.scale is None else head
        if old and self.kind == "altered" and self.is_default:
            text += f" (was {spell_label(old.label)})"
        if self.kind == "reordered":
            text += f" (was rule {self.old_number})"
        text += spell_comments([rule.comment])
        if old and old.comment and old.comment != rule.comment:
            text += f"  (the comment was {quote(old.comment)})"
        return text


@dataclass(frozen=True)
class Transition:
    """The rows that went from one label to another. Multi-label rows go to or from ``None``."""

    old: Label | None
    new: Label | None
    rows: int
    better: int | None = None
    worse: int | None = None

    def __str__(self) -> str:
        labels = " -> ".join(spell_label(k) for k in (self.old, self.new) if k is not None)
        return "gained " * (self.old is None) + "lost " * (self.new is None) + labels


@dataclass(frozen=True)
class Predictions:
    """How two models differ on some rows. Without true labels, the scores are ``None``."""

    n_rows: int
    changed: tuple[int, ...] = field(repr=False)
    """The positions in ``X`` of the rows whose prediction changed."""
    transitions: tuple[Transition, ...] = field(repr=False)
    """Changes of label, largest first, with ``old``, ``new``, ``rows``, ``better``, ``worse``."""
    abstentions: tuple[int, int]
    """The rows on which the old model abstains, and those on which the new one does."""
    unexplained: int
    """The changed rows that owe most to rounding or to a setting, and not to a changed rule."""
    better: int | None
    """The rows that now have fewer wrong or missing labels. Abstaining lies between the two."""
    worse: int | None
    measure: str
    """``accuracy`` or, for multi-label models, ``micro F1``."""
    scores: tuple[float, float] | None
    """The scores of the old model and of the new one, by ``measure``."""
    precisions: tuple[float, float] | None = None
    """Where a model abstains, the share of each one's answers that are right."""

    @property
    def p_value(self) -> float | None:
        """The chance of so uneven a split between equally good models: McNemar's exact test."""
        from scipy.special import bdtr

        if self.better is None or self.worse is None:
            return None
        return min(2 * float(bdtr(min(self.better, self.worse), self.better + self.worse, 0.5)), 1)

    def to_dict(self) -> dict[str, Any]:
        """Rows are numbered from 1 here, as on the command line."""
        counts = ("n_rows", "abstentions", "unexplained", "better", "worse")
        figures = ("p_value", "measure", "scores", "precisions")
        return attributes(self, *counts, *figures) | {
            "transitions": list(map(asdict, self.transitions)),
            "changed_rows": numbered_from_one(self.changed),
        }


@dataclass(frozen=True, kw_only=True)
class NumberPredictions(Predictions):
    """How two regression models differ. A row is better if its prediction is nearer the target."""

    mean_change: float
    """The mean of the new prediction less the old, over all the rows."""
    mean_absolute_change: float
    largest_change: float
    t_test: float | None = field(repr=False)

    @property
    def p_value(self) -> float | None:
        """The chance of so large a gap between equally good models: a paired t-test."""
        return self.t_test

    def to_dict(self) -> dict[str, Any]:
        names = ("mean_change", "mean_absolute_change", "largest_change")
        return attributes(self, *names) | super().to_dict()


@dataclass(frozen=True)
class Diff:
    """What changed from one model to another. It is false if nothing did."""

    changes: tuple[RuleChange, ...] = field(repr=False)
    """The changes, sorted by the predictions that they changed and then by ``effect``."""
    n_rules: tuple[int, int]
    """The number of rules in the old model and in the new."""
    unchanged: int
    """The rules that are in both, with points that differ by no more than rounding."""
    old_point: float
    """How many of the new model's points one of the old model's is worth."""
    labels_added: tuple[Label, ...]
    labels_removed: tuple[Label, ...]
    settings: Mapping[str, tuple[str, str]]
    """The old and new text of each setting that differs and can change a prediction."""
    predictions: Predictions | None
    """How the predictions differ, if data was given."""

    @property
    def added(self) -> list[RuleChange]:
        """This and the next three list the changes of one kind, without the defaults."""
        return self._of("added")

    @property
    def removed(self) -> list[RuleChange]:
        return self._of("removed")

    @property
    def altered(self) -> list[RuleChange]:
        return self._of("altered")

    @property
    def reweighted(self) -> list[RuleChange]:
        return self._of("reweighted")

    def to_dict(self) -> dict[str, Any]:
        """Every change, unrounded, as plain data for ``json.dumps``."""
        names = ("n_rules", "unchanged", "old_point", "labels_added", "labels_removed", "settings")
        return attributes(self, *names) | {
            "predictions": self.predictions and self.predictions.to_dict(),
            "changes": [change.to_dict() for change in self.changes],
        }

    def text(self, top: int | None = LISTED_CHANGES) -> str:
        """What ``print`` shows, with the first ``top`` changes, or with ``None`` all of them."""
        if top is not None:
            require_count("top", top, 0)
        blocks = ["\n".join(_overview(self))]
        if self.predictions and self.predictions.transitions:
            blocks.append("\n".join(_transitions(self.predictions, top and _LISTED_LABELS)))
        blocks.append("\n".join(_changes(self, top)).rstrip())
        return "\n\n".join(filter(None, blocks))

    def __str__(self) -> str:
        return self.text()

    def __bool__(self) -> bool:
        rows = self.predictions and self.predictions.changed
        return any((self.changes, self.labels_added, self.labels_removed, self.settings, rows))

    def _of(self, kind: str) -> list[RuleChange]:
        return [change for change in self.changes if change.kind == kind and not change.is_default]


def _overview(diff: Diff) -> Iterator[str]:
    """Yield the lines that sum up the changes in rules, labels, settings and predictions."""
    kinds = Counter[str](change.kind for change in diff.changes if not change.is_default)
    counts = [f"{kinds[kind]:,} {kind}" for kind in _KINDS if kinds[kind]]
    counts.append(f"{diff.unchanged:,} unchanged")
    yield f"Rules: {diff.n_rules[0]:,} -> {diff.n_rules[1]:,} ({', '.join(counts)})"
    for verb, labels in (("added", diff.labels_added), ("removed", diff.labels_removed)):
        if labels:
            more = f" and {len(labels) - _LISTED_LABELS:,} more" * (len(labels) > _LISTED_LABELS)
            yield f"Labels {verb}: {', '.join(map(spell_label, labels[:_LISTED_LABELS]))}{more}"
    for key, texts in diff.settings.items():
        old, new = (t[:_LONGEST_SETTING] + "..." * (len(t) > _LONGEST_SETTING) for t in texts)
        yield f"{key.capitalize()}: {old or '(none)'} -> {new or '(none)'}"
    if (found := diff.predictions) is None:
        return
    share = f" ({percent(len(found.changed) / found.n_rows)})" if found.changed else ""
    yield f"Predictions changed: {len(found.changed):,} of {found.n_rows:,}{share}"
    if isinstance(found, NumberPredictions):
        yield from _overview_of_numbers(found)
        return
    if any(found.abstentions):
        yield f"Abstains on: {' -> '.join(percent(n / found.n_rows) for n in found.abstentions)}"
    if found.precisions is not None:
        # Whether fewer but surer answers are better depends on their costs, so there is no verdict.
        yield f"Precision of the answers: {' -> '.join(map(percent, found.precisions))}"
    elif found.scores is not None:
        measure = found.measure[0].upper() + found.measure[1:]
        verdict = _verdict(found, (found.better or 0) > (found.worse or 0))
        yield f"{measure}: {' -> '.join(map(percent, found.scores))}{verdict}"


def _overview_of_numbers(found: NumberPredictions) -> Iterator[str]:
    if found.changed:
        mean, largest = (
            significant(n, signed=True) for n in (found.mean_change, found.largest_change)
        )
        size = significant(found.mean_absolute_change)
        yield f"Change: mean {mean}, mean absolute {size}, largest {largest}"
    if found.scores is not None:
        verdict = _verdict(found, found.scores[1] < found.scores[0])
        yield f"Root mean squared error: {' -> '.join(map(significant, found.scores))}{verdict}"


def _verdict(found: Predictions, is_better: bool) -> str:
    if not (found.better or found.worse) or (p := found.p_value) is None:
        return ""
    clearly = "better" if is_better else "worse"
    verdict = f"The new model is {clearly}" if p < _SIGNIFICANCE_LEVEL else "That could be chance"
    chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    split = f"{counted(found.better or 0, 'row')} better and {found.worse:,} worse"
    return f", with {split}. {verdict} ({chance})."


def _counts(of: RuleChange | Transition) -> dict[str, str]:
    figures = {"Rows": of.rows, "Better": of.better, "Worse": of.worse}
    return {name: f"{n:,}" for name, n in figures.items() if n is not None}


def _tabulated(rows: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """Yield the rows as one table without its empty columns, or nothing if there are no rows."""
    if rows:
        head = [name for name in rows[0] if any(row[name] for row in rows)]
        yield table([head, *([row[name] for name in head] for row in rows)], align=">")


def _transitions(found: Predictions, top: int | None) -> Iterator[str]:
    listed = found.transitions[:top]
    yield from _tabulated([_counts(move) | {"Labels": str(move)} for move in listed])
    if listed and (rest := found.transitions[len(listed) :]):
        yield f"and {len(rest):,} more, of at most {counted(rest[0].rows, 'row')} each"


def _changes(diff: Diff, top: int | None) -> Iterator[str]:
    """Yield the table of the first ``top`` changed rules, and the notes under it."""
    if not (listed := diff.changes[:top]):
        return
    decimals = int(any((change.old_points or 0) % 1 for change in listed))

    def spelled(points: float | None, rule: Rule | None, decimals: int) -> str:
        if points is None or rule is None:
            return ""
        return (
            f"{points:+z.{decimals}f}"
            if rule.scale is None
            else significant(points, 15, signed=True)
        )

    yield from _tabulated(
        [
            _counts(change)
            | {
                "Change": change.kind,
                "Old": spelled(change.old_points, change.old, decimals),
                "New": spelled(change.new_points, change.new, 0),
                "#": "" if change.is_default else str(change.new_number or ""),
                "Rule": str(change),
            }
            for change in listed
        ]
    )
    rest = diff.changes[len(listed) :]
    if rest:
        rows = sum(change.rows or 0 for change in rest)
        yield f"and {len(rest):,} more" + f", behind {counted(rows, 'row')}" * bool(rows)
    yield ""
    if found := diff.predictions:
        yield "Rows: the changed predictions that owe most to this rule."
        if found.unexplained:
            yield f"Rounding or a setting is behind {found.unexplained:,} more."
    if diff.old_point != 1:
        yield f"Points are on the new model's scale, where an old point is {diff.old_point:.3g}."
