"""The tables of how each rule did, for a classifier and for a regression model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gpurules.evaluation.explaining.explanation import headline, rule_dict
from gpurules.evaluation.tables import attributes, figure, numbered_from_one, table
from gpurules.printable import significant
from gpurules.rules import Rule
from gpurules.rules.spelling import spell_comments

_Score = TypeVar("_Score")


class _Table(Generic[_Score]):
    """A table acts as the sequence of its rules' scores."""

    rules: tuple[_Score, ...]

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[_Score]:
        return iter(self.rules)

    def __getitem__(self, index: int) -> _Score:
        return self.rules[index]


@dataclass(frozen=True, slots=True)
class RuleScore:
    """One rule on labelled rows. Every count is a sum of row weights."""

    number: int
    """The rule's line among the printed rules, counted from 1."""
    rule: Rule
    matched: float
    """The rows that meet the conditions."""
    covered: float
    """The matched rows, less those that an earlier rule of a first-match model took."""
    errors: float
    """The covered rows that lack the label or, if the points are negative, that have it."""
    contribution: float | None
    """By how much the log-loss rises without this rule. A default cannot be left out."""
    examples: tuple[int, ...]
    """Some of the errors, as positions in ``X``: first those that the whole model gets wrong."""
    right_examples: tuple[int, ...] = ()
    """Some of the covered rows that are no errors: first those that the model gets right."""

    @property
    def is_default(self) -> bool:
        return self.contribution is None

    @property
    def precision(self) -> float | None:
        """The share of the covered rows that are no errors, if any are covered."""
        return 1 - self.errors / self.covered if self.covered else None

    def to_dict(self) -> dict[str, Any]:
        """Rows are numbered from 1 here, as on the command line."""
        figures = attributes(self, "matched", "covered", "errors", "precision", "contribution")
        figures["error_rows"] = numbered_from_one(self.examples)
        figures["right_rows"] = numbered_from_one(self.right_examples)
        return rule_dict(self.number, self.rule) | figures


@dataclass(frozen=True)
class RuleTable(_Table[RuleScore]):
    """A score for each rule, in order, and last for the default of a first-match model."""

    measure: str
    """``accuracy`` or, for a multi-label model, ``micro F1``."""
    score: float
    """The score of the whole model by ``measure``."""
    log_loss: float
    rules: tuple[RuleScore, ...] = field(repr=False)
    curve: tuple[float, ...] = field(repr=False)
    """``curve[k]`` is the log-loss of the first ``k`` rules with the model's defaults."""
    right: tuple[int, ...] = field(repr=False)
    """The positions in ``X`` of the rows whose prediction is exactly right."""
    wrong: tuple[int, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        whole = attributes(self, "measure", "score", "log_loss")
        return whole | {"rules": [score.to_dict() for score in self], "curve": self.curve}

    def __str__(self) -> str:
        head = ["#", "Covers", "Errors", "Precision", "Contribution", "Error rows", "Rule"]
        decimals = contribution_decimals(self)
        rows = [_cells(score, decimals) for score in self]
        note = (
            f"Contribution: by how much the log-loss, {figure(self.log_loss)}, rises without the "
            f"rule. The {self.measure} is {figure(self.score)}."
        )
        return f"{table([head, *rows], align='>')}\n\n{note}"


def contribution_decimals(scores: RuleTable) -> int:
    """Choose decimals that show three digits of the largest contribution, which may be tiny."""
    largest = max((abs(score.contribution or 0) for score in scores), default=0)
    return min(max(2 - math.floor(math.log10(largest or 1)), 5), 9)


def _cells(score: RuleScore, decimals: int) -> list[str]:
    return [
        str(score.number),
        figure(score.covered),
        figure(score.errors),
        "" if score.precision is None else f"{score.precision:.3f}",
        "" if score.contribution is None else signed(score.contribution, decimals),
        ",".join(map(str, numbered_from_one(score.examples))),
        headline(score.rule, is_default=score.is_default) + spell_comments([score.rule.comment]),
    ]


def signed(change: float, decimals: int) -> str:
    """A change too small for the decimals keeps its sign: only no change at all is ``0``."""
    return f"{change:+.{decimals}f}" if change else "0"


@dataclass(frozen=True, slots=True)
class AmountScore:
    """One rule of a regression model. A mean is ``None`` if the rule covers no row."""

    number: int
    """The rule's line among the printed rules, counted from 1."""
    rule: Rule
    covered: float
    """The weight of the rows that meet the conditions."""
    mean_target: float | None
    mean_residual: float | None
    """The covered rows' mean of actual less predicted. Adding it to the amount fits them best."""
    contribution: float
    """By how much the root mean squared error rises without this rule."""
    examples: tuple[int, ...]
    """The covered rows that the model misses by most, as positions in ``X``."""

    def to_dict(self) -> dict[str, Any]:
        """Rows are numbered from 1 here, as on the command line."""
        figures = attributes(self, "covered", "mean_target", "mean_residual", "contribution")
        figures["worst_rows"] = numbered_from_one(self.examples)
        return rule_dict(self.number, self.rule) | figures


@dataclass(frozen=True)
class AmountTable(_Table[AmountScore]):
    """A score for each rule of a regression model, in order."""

    r2: float | None
    root_mean_squared_error: float
    rules: tuple[AmountScore, ...] = field(repr=False)
    curve: tuple[float, ...] = field(repr=False)
    """``curve[k]`` is the root mean squared error of the first ``k`` rules with the start."""
    digits: int = field(repr=False)
    """The significant digits with which a mean target is printed."""

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        whole = attributes(self, "r2", "root_mean_squared_error")
        return whole | {"rules": [score.to_dict() for score in self], "curve": self.curve}

    def __str__(self) -> str:
        head = ["#", "Covers", "Mean target", "Mean residual", "Contribution", "Worst rows", "Rule"]
        rows = [_amount_cells(score, self.digits) for score in self]
        note = (
            "Residual: actual less predicted. Contribution: by how much the root mean squared "
            f"error, {significant(self.root_mean_squared_error)}, rises without the rule."
        )
        return f"{table([head, *rows], align='>')}\n\n{note}"


def _amount_cells(score: AmountScore, digits: int) -> list[str]:
    return [
        str(score.number),
        figure(score.covered),
        "" if score.mean_target is None else significant(score.mean_target, digits),
        "" if score.mean_residual is None else significant(score.mean_residual, 3, signed=True),
        significant(score.contribution, 3, signed=True),
        ",".join(map(str, numbered_from_one(score.examples))),
        headline(score.rule) + spell_comments([score.rule.comment]),
    ]
