"""A model as plain data, and its text: the rules, followed by every setting."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Literal, TypeAlias, overload

from gpurules.errors import InputError
from gpurules.rules import amounts, checksums
from gpurules.rules.conditions import Condition
from gpurules.rules.policies import POLICIES, Decision, LabelForm, Policy
from gpurules.rules.profile import Profile
from gpurules.rules.rule import NO_LABEL, Label, Rule
from gpurules.rules.schema import Column, Notation, Schema
from gpurules.rules.spelling import (
    EDITED,
    STALE,
    quote,
    spell_comments,
    spell_label,
    spell_name,
    spell_number,
)
from gpurules.rules.tokeniser import Tokeniser, english_stop_words

LIST_WIDTH = 84


def input_settings(schema: Schema) -> Iterator[str]:
    yield f"input: {schema.kind}"
    if schema.text_column is not None:
        yield f"text column: {spell_name(schema.text_column)}"
    if schema.width is not None:
        yield f"width: {schema.width}"
    yield from listed("columns", map(_spell_column, schema.columns))
    if schema.strings != "exact":
        yield f"strings: {schema.strings}"
    if schema.tokeniser is not None:
        yield from _tokeniser_settings(schema.tokeniser)


def _spell_column(column: Column) -> str:
    position = "" if column.position is None else f" at {column.position}"
    return f"{spell_name(column.name)} {column.type}{position}" + "".join(
        _notation(column.notation)
    )


def _notation(notation: Notation) -> Iterator[str]:
    for key, value in asdict(notation).items():
        if value and isinstance(value, tuple):
            yield f" {key} {{{', '.join(map(quote, value))}}}"
        elif value is not None and value != ():
            yield f" {key.replace('_', ' ')} {spell_name(str(value))}"


def _tokeniser_settings(tokeniser: Tokeniser) -> Iterator[str]:
    options = [
        f"analyzer {tokeniser.analyzer}",
        "lower case" if tokeniser.lowercase else "keep case",
        *["fold forms"] * tokeniser.fold_forms,
    ]
    stop_words = tokeniser.stop_words
    if stop_words and stop_words >= english_stop_words():
        options.append("english stop words")
        stop_words -= english_stop_words()
    yield from listed("tokeniser", options)
    yield from listed("stop words", map(spell_name, sorted(stop_words)))


def listed(key: str, entries: Iterable[str]) -> Iterator[str]:
    """The lines of a setting that is a list. A long one takes several, which repeat the key."""
    line = ""
    for entry in entries:
        if line and len(line) + len(entry) > LIST_WIDTH:
            yield f"{key}: {line}"
            line = ""
        line = f"{line}, {entry}" if line else entry
    if line:
        yield f"{key}: {line}"


Estimate: TypeAlias = Literal["shares", "add-one", "laplace", "smoothed", "certain"]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """What `RuleSet` holds. Its length, iteration and indexing leave out the default rules."""

    rules: tuple[Rule, ...]
    """The rules, in the order in which they are tried."""
    defaults: tuple[Rule, ...]
    """``first`` and ``sum`` have one default. ``any`` and ``vote`` have one for each class."""
    classes: tuple[Label, ...]
    """The columns of `predict_proba`: sorted, or as in a 0/1 matrix. Regression has none."""
    schema: Schema
    decision: Decision = "first"
    label_form: LabelForm = "single"
    estimate: Estimate = "laplace"
    """How ``first`` and ``any`` turn a rule's counts into probabilities."""
    scale: float = 1.0
    """The log-odds that one point of a vote is worth, or for ``sum`` its amount: a power of ten."""
    offsets: tuple[tuple[Label, int], ...] = ()
    """The part of a label's start that moves only the decision: probabilities leave it out."""
    abstain: Label | None = None
    """What a vote gives a row whose best label lacks its lead. It need not be a class."""
    leads: tuple[tuple[Label, int], ...] = ()
    """The points by which a label must be ahead of every other, or else the vote abstains."""
    positive: Label | None = None
    """The class that scores, reasons and ``monotone`` speak of. Of two, by default the second."""
    monotone: tuple[tuple[str, int], ...] = ()
    """The columns with which the score may only rise, +1, or only fall, -1, when it is refitted."""
    forbid: tuple[str, ...] = ()
    """The terms and columns that an update may not use."""
    target: str | None = None
    """The name of the label column."""
    class_totals: tuple[float, ...] = ()
    """The training weight of each class, where known."""
    checksums: str = ""
    """The checksums of the rules when they were counted. Without any, the counts are trusted."""
    prefix_words: Mapping[str, tuple[str, ...]] = dataclasses.field(
        default_factory=dict, compare=False
    )
    """For a prefix such as ``refund*``, the commonest words of training that it matched."""
    profile: Profile | None = dataclasses.field(default=None, compare=False)
    """What `drift` needs of the training data. Rule text leaves it out."""

    def __post_init__(self) -> None:
        if not self.policy.has_classes:
            for group in ("rules", "defaults"):
                scaled = (dataclasses.replace(r, scale=self.scale) for r in getattr(self, group))
                object.__setattr__(self, group, tuple(scaled))
        if not self.checksums:
            object.__setattr__(self, "checksums", checksums.of_rules(self.rules + self.defaults))

    @property
    def policy(self) -> Policy:
        """The traits of the way of deciding that ``decision`` names."""
        return POLICIES[self.decision]

    @cached_property
    def stale(self) -> frozenset[int]:
        """The indices of the rules that were edited after counting. The defaults are last."""
        known = set(checksums.split(self.checksums))
        pairs = enumerate(self.rules + self.defaults)
        return frozenset(i for i, r in pairs if r.covered and checksums.of_rule(r) not in known)

    @property
    def size(self) -> int:
        """The number of conditions in all the rules, where a set counts once for each member."""
        return sum(condition.size for rule in self for condition in rule.conditions)

    @property
    def training_weight(self) -> float:
        """The weight of the training rows, or with several labels a row of their labels, or 0."""
        return sum(self.class_totals) if self.policy.has_classes else self.defaults[0].covered

    @property
    def predicts_likeliest(self) -> bool:
        """Whether the prediction can be read off the probabilities."""
        if self.policy.adds_points:
            return not self.offsets and not self.leads
        return self.estimate != "smoothed"

    @property
    def answers(self) -> tuple[Label, ...]:
        """The labels that a row can get: the classes, then ``abstain`` if it is none of them."""
        if self.abstain is None or self.abstain in self.classes:
            return self.classes
        return (*self.classes, self.abstain)

    def require_classes(self, what: str) -> None:
        """Refuse to give ``what``, a plural such as ``probabilities``, for a regression model."""
        if not self.policy.has_classes:
            raise InputError(f"these rules add up to a number, so they have no {what}")

    def lead_of(self, label: Label) -> int:
        return dict(self.leads).get(label, 0)

    def offset_of(self, label: Label) -> int:
        return dict(self.offsets).get(label, 0)

    def fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Rule, ...]: ...
    def __getitem__(self, index: int | slice) -> Rule | tuple[Rule, ...]:
        return self.rules[index]

    def __str__(self) -> str:
        votes, default_arrow = self.policy.votes, self.policy.default_arrow
        lines = [
            *(rule.spelled(with_points=votes, arrow="ALWAYS =>") for rule in self.rules),
            *(rule.spelled(with_points=votes, arrow=default_arrow) for rule in self.defaults),
        ]
        lines = [line + spell_comments(self._remarks(index)) for index, line in enumerate(lines)]
        return "\n".join([*lines, "", *self._output_settings(), *input_settings(self.schema)])

    def _remarks(self, index: int) -> Iterator[str]:
        """The remarks to print after a rule. Each must have its form in `spelling._REMARKS`."""
        if index in self.stale:
            yield STALE
        conditions = self.rules[index].conditions if index < len(self.rules) else ()
        for term in dict.fromkeys(term for condition in conditions for term in condition.terms):
            if words := self.prefix_words.get(term):
                yield f"{term}: {', '.join(words)}"

    def _output_settings(self) -> Iterator[str]:
        yield f"decision: {self.decision}"
        if self.estimate != "laplace":
            yield f"estimate: {self.estimate}"
        if self.scale != 1 and self.policy.has_classes:
            yield f"scale: {spell_number(self.scale)}"
        yield from listed("offsets", (f"{spell_label(k)} {n:+d}" for k, n in self.offsets))
        if self.abstain is not None:
            yield f"abstain: {spell_label(self.abstain)}"
        yield from listed("leads", (f"{spell_label(k)} {n}" for k, n in self.leads))
        if self.positive is not None:
            yield f"positive: {spell_label(self.positive)}"
        yield from listed("monotone", (f"{spell_name(k)} {n:+d}" for k, n in self.monotone))
        yield from listed("forbid", map(spell_name, self.forbid))
        if self.label_form != "single":
            yield f"labels: {self.label_form}"
        if self.target is not None:
            yield f"target: {spell_name(self.target)}"
        are_sorted = self.label_form != "matrix" or list(self.classes) == sorted(self.classes)
        yield from listed(
            "classes" if are_sorted else "label columns", map(spell_label, self.classes)
        )
        yield from listed("class totals", map(spell_number, self.class_totals))
        yield from listed("checksums", checksums.split(self.checksums, LIST_WIDTH))


def regression_model(
    conditions: Sequence[Sequence[Condition]],
    points: Sequence[int],
    covered: Sequence[float],
    *,
    start: int,
    exponent: int,
    total: float = 0,
    comments: Sequence[str] = (),
    **fields: Any,
) -> Model:
    """The model that predicts ``start`` plus the matching rules' points, times ``10**exponent``.

    ``total`` is the weight of all the rows, and ``fields`` are the rest of `Model`, such as
    ``schema``. Zeros that end every amount move to the exponent, as they do when text is parsed.
    """
    (start, *points), exponent = amounts.in_lowest_terms(
        [int(n) for n in (start, *points)], exponent
    )
    parts = zip(conditions, points, covered, comments or [""] * len(points), strict=True)
    rules = (Rule(tuple(c), NO_LABEL, float(w), points=n, comment=note) for c, n, w, note in parts)
    return Model(
        rules=tuple(rules),
        defaults=(Rule((), NO_LABEL, float(total), points=start),),
        classes=(),
        decision="sum",
        scale=amounts.power_of_ten(exponent),
        **fields,
    )


def with_edits_noted(model: Model) -> tuple[Rule, ...]:
    """The rules, with a comment on each that a user has written or changed since the counting."""
    known = set(checksums.split(model.checksums))
    return tuple(
        rule
        if rule.comment or checksums.of_rule(rule) in known
        else dataclasses.replace(rule, comment=EDITED)
        for rule in model
    )
