"""How each rule did on labelled rows: the figures, for reading and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpurules.evaluation.applying import Trace
from gpurules.evaluation.explaining.explanation import headline, rule_dict
from gpurules.evaluation.metrics.regression import (
    Estimates,
    mean,
    root_mean_square,
    summarise_estimates,
)
from gpurules.evaluation.tables import figure, table
from gpurules.printable import significant
from gpurules.rules import Rule
from gpurules.rules.spelling import spell_comments


@dataclass(frozen=True, slots=True)
class RuleScore:
    """One rule on labelled rows. Every count is a sum of row weights."""

    number: int
    """From 1: the rule's line among the printed rules."""
    rule: Rule
    matched: float
    """The rows that meet the conditions."""
    covered: float
    """The same, less the rows that an earlier rule of a first-match model took."""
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
        names = ("matched", "covered", "errors", "precision", "contribution")
        figures = {name: getattr(self, name) for name in names}
        listed = {"error_rows": self.examples, "right_rows": self.right_examples}
        rows = {name: [position + 1 for position in rows] for name, rows in listed.items()}
        return rule_dict(self.number, self.rule) | figures | rows


@dataclass(frozen=True)
class RuleTable:
    """A score for each rule, in order, and last for the default of a first-match model."""

    measure: str
    """``accuracy`` or, for a multi-label model, ``micro F1``."""
    score: float
    """The whole model's, by that measure."""
    log_loss: float
    rules: tuple[RuleScore, ...] = field(repr=False)
    curve: tuple[float, ...] = field(repr=False)
    """``curve[k]`` is the log-loss of the first ``k`` rules with the model's defaults."""
    right: tuple[int, ...] = field(repr=False)
    """The positions in ``X`` of the rows whose prediction is exactly right."""
    wrong: tuple[int, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[RuleScore]:
        return iter(self.rules)

    def __getitem__(self, index: int) -> RuleScore:
        return self.rules[index]

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        rules = [score.to_dict() for score in self]
        whole = {"measure": self.measure, "score": self.score, "log_loss": self.log_loss}
        return whole | {"rules": rules, "curve": self.curve}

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
    """Enough for three digits of the largest: among many labels, each rule changes little."""
    largest = max((abs(score.contribution or 0) for score in scores), default=0)
    return min(max(2 - math.floor(math.log10(largest or 1)), 5), 9)


def _cells(score: RuleScore, decimals: int) -> list[str]:
    return [
        str(score.number),
        figure(score.covered),
        figure(score.errors),
        "" if score.precision is None else f"{score.precision:.3f}",
        "" if score.contribution is None else signed(score.contribution, decimals),
        ",".join(str(position + 1) for position in score.examples),
        headline(score.rule, is_default=score.is_default) + spell_comments([score.rule.comment]),
    ]


def signed(change: float, decimals: int) -> str:
    """A change too small for the decimals keeps its sign: only no change at all is ``0``."""
    return f"{change:+.{decimals}f}" if change else "0"


@dataclass(frozen=True, slots=True)
class AmountScore:
    """One rule of a regression model. A mean is ``None`` if the rule covers no row."""

    number: int
    """From 1: the rule's line among the printed rules."""
    rule: Rule
    covered: float
    """The weight of the rows that meet the conditions."""
    mean_target: float | None
    mean_residual: float | None
    """Actual less predicted, on those rows. Adding it to the amount would fit them best."""
    contribution: float
    """By how much the root mean squared error rises without this rule."""
    examples: tuple[int, ...]
    """The covered rows that the model misses by most, as positions in ``X``."""

    def to_dict(self) -> dict[str, Any]:
        """Rows are numbered from 1 here, as on the command line."""
        names = ("covered", "mean_target", "mean_residual", "contribution")
        figures = {name: getattr(self, name) for name in names}
        worst = {"worst_rows": [position + 1 for position in self.examples]}
        return rule_dict(self.number, self.rule) | figures | worst


@dataclass(frozen=True)
class AmountTable:
    """A score for each rule of a regression model, in order."""

    r2: float | None
    root_mean_squared_error: float
    rules: tuple[AmountScore, ...] = field(repr=False)
    curve: tuple[float, ...] = field(repr=False)
    """``curve[k]`` is the root mean squared error of the first ``k`` rules with the start."""
    digits: int = field(repr=False)
    """The significant digits with which a mean target is printed."""

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[AmountScore]:
        return iter(self.rules)

    def __getitem__(self, index: int) -> AmountScore:
        return self.rules[index]

    def to_dict(self) -> dict[str, Any]:
        """The unrounded figures, as plain data for ``json.dumps``."""
        whole = {"r2": self.r2, "root_mean_squared_error": self.root_mean_squared_error}
        return whole | {"rules": [score.to_dict() for score in self], "curve": self.curve}

    def __str__(self) -> str:
        head = ["#", "Covers", "Mean target", "Mean residual", "Contribution", "Worst rows", "Rule"]
        rows = [_amount_cells(score, self.digits) for score in self]
        note = (
            "Residual: actual less predicted. Contribution: by how much the root mean squared "
            f"error, {significant(self.root_mean_squared_error)}, rises without the rule."
        )
        return f"{table([head, *rows], align='>')}\n\n{note}"


def score_amounts(trace: Trace, estimates: Estimates, n_examples: int) -> AmountTable:
    summary = summarise_estimates([estimates])
    residuals, weights = estimates.residuals, estimates.weights
    error, worst_first = summary.root_mean_squared_error, estimates.worst_first()
    unexplained = estimates.actual - (trace.rule_set.defaults[0].amount or 0)
    scores, curve = [], [root_mean_square(unexplained, weights)]
    for number, rule in enumerate(trace.rule_set, start=1):
        is_met = trace.holds(rule.conditions, estimates.rows)
        met, added = np.flatnonzero(is_met), is_met * (rule.amount or 0)
        unexplained = unexplained - added
        curve.append(root_mean_square(unexplained, weights))
        worst = worst_first[is_met[worst_first]][:n_examples]
        score = AmountScore(
            number=number,
            rule=rule,
            covered=float(weights[met].sum()),
            mean_target=mean(estimates.actual[met], weights[met]) if len(met) else None,
            mean_residual=mean(residuals[met], weights[met]) if len(met) else None,
            contribution=root_mean_square(residuals + added, weights) - error,
            examples=tuple(estimates.rows[worst].tolist()),
        )
        scores.append(score)
    return AmountTable(summary.r2, error, tuple(scores), tuple(curve), estimates.digits)


def _amount_cells(score: AmountScore, digits: int) -> list[str]:
    return [
        str(score.number),
        figure(score.covered),
        "" if score.mean_target is None else significant(score.mean_target, digits),
        "" if score.mean_residual is None else significant(score.mean_residual, 3, signed=True),
        significant(score.contribution, 3, signed=True),
        ",".join(str(position + 1) for position in score.examples),
        headline(score.rule) + spell_comments([score.rule.comment]),
    ]
