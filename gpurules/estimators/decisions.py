"""How `RuleClassifier` decides: `costs`, `abstain`, and the targets of precision and recall."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.errors import InputError, RuleWarning
from gpurules.estimators.parameters import class_number, first_few
from gpurules.learners.operating_point import Outcome, Target
from gpurules.learners.theory import heaviest
from gpurules.prediction.points import are_no_and_yes
from gpurules.rule_set import RuleSet
from gpurules.rules.rule import Label, Rule
from gpurules.rules.spelling import spell_label


def read_costs(costs: object) -> Mapping[Any, float]:
    if costs is None:
        return {}
    if not isinstance(costs, Mapping):
        example = """{"bad": 5} or, by true and predicted label, {("bad", "good"): 5}"""
        raise InputError(f"costs must be like {example}, not {costs!r}")
    for error, cost in costs.items():
        if isinstance(error, tuple) and len(error) != 2:
            raise InputError(f"costs: {error!r} must be a pair, the true and the predicted label")
        is_right = isinstance(error, tuple) and error[0] == error[1]
        is_number = isinstance(cost, Real) and not isinstance(cost, bool)
        if not is_number or not (cost == 0 if is_right else 0 < float(cost) < math.inf):
            wanted = "0, since it is no error" if is_right else "a number above 0"
            raise InputError(f"costs: that of {error!r} must be {wanted}, not {cost!r}")
    return costs


def log_odds_for_costs(
    costs: Mapping[Any, float], classes: Sequence[Label], multi_label: bool
) -> HostArray:
    """Find what to add to each class's log-odds, so that a vote has the least expected cost.

    Between two classes, that moves the log-odds by the logarithm of the ratio of their two errors'
    costs. Among more, each class gets the mean of its moves, which is the least-squares fit to them
    all. It is exact if a cost depends only on the true class.
    """
    logs = np.zeros((len(classes), len(classes)))
    # A pair overrides what is said of its true class.
    for error, cost in sorted(costs.items(), key=lambda item: isinstance(item[0], tuple)):
        labels = error if isinstance(error, tuple) else (error,)
        if multi_label and labels[1:]:
            raise InputError("with several labels a row, costs names labels, and not pairs of them")
        if cost:
            logs[tuple(class_number("costs names", k, classes) for k in labels)] = math.log(cost)
    if multi_label:
        return logs[:, 0]
    moves = logs - logs.T
    fitted: HostArray = moves.mean(axis=1)
    if not np.allclose(np.subtract.outer(fitted, fitted), moves):
        message = (
            "costs: a vote has one offset for each class, so it can only approximate these prices. "
            "For the exact choice, multiply predict_proba by the matrix of costs."
        )
        warnings.warn(message, RuleWarning, stacklevel=5)
    return fitted


def in_points(log_odds: HostArray, scale: float, multi_label: bool) -> list[int]:
    """Round `log_odds_for_costs` to offsets that make the same choice between two outcomes."""
    # One of several labels has even odds at half a point. Of rival classes, the first wins a tie.
    points = log_odds / scale - 0.5 if multi_label else (log_odds - log_odds[0]) / scale
    whole = np.ceil(np.round(points, 9)).astype(int)
    return list((whole if multi_label else whole - whole.min()).tolist())


def judged_classes(classes: Sequence[Label], real_rows: Sequence[float]) -> list[int]:
    """List all classes but the one that takes the doubtful rows: "no", or else the largest."""
    rest = 0 if are_no_and_yes(classes) else heaviest(real_rows)
    return [label for label in range(len(classes)) if label != rest]


def rows_a_weight(factors: Sequence[float], totals: Sequence[float]) -> list[float]:
    """For each class, find the real rows that a weight of 1 stands for under ``class_weight``.

    Weights add up to Kish's effective sample size, and that gives the common factor.
    """
    if len(set(factors)) <= 1:
        return [1.0] * len(totals)
    mean = sum(f * total for f, total in zip(factors, totals, strict=True)) / sum(totals)
    return [mean / factor if factor else 0.0 for factor in factors]


def by_real_weight(engine: Engine, n_rows: Sequence[float]) -> list[tuple[Rows, float]]:
    """Make `ClassTask.real_rows` from the result of `rows_a_weight`."""
    if len(set(n_rows)) == 1:
        return [(engine.all_rows, n_rows[0])]
    return list(zip(engine.classes, n_rows, strict=True))


def abstaining(rules: RuleSet, label: Label) -> RuleSet:
    """Give plain rules a default with this label, which may be a new class."""

    def by_class(rule: Rule) -> dict[Label, float]:
        others = [other for other in rules.classes if other != rule.label]
        errors = dict.fromkeys(others, rule.errors) if len(others) == 1 else dict(rule.mistaken)
        return errors | {rule.label: rule.covered - rule.errors}

    def relabelled(rule: Rule, label: Label) -> Rule:
        counts = by_class(rule)
        errors = rule.errors if label == rule.label else rule.covered - counts.get(label, 0)
        mistaken = tuple(sorted((k, n) for k, n in counts.items() if n and k != label))
        return replace(rule, label=label, errors=errors, mistaken=mistaken)

    totals = {label: 0.0} | dict(zip(rules.classes, rules.class_totals, strict=True))
    classes, class_totals = zip(*sorted(totals.items()), strict=True)
    return replace(
        rules,
        rules=tuple(relabelled(rule, rule.label) for rule in rules),
        defaults=(relabelled(rules.defaults[0], label),),
        classes=classes,
        class_totals=class_totals,
        checksums="",
    )


def warn_of_target(target: Target, outcomes: Mapping[Label, Outcome]) -> None:
    """Warn of each label that misses the target on the held-out rows, or may do so."""
    least_precision, least_recall = target.min_precision or 0, target.min_recall or 0
    imprecise, borderline, incomplete, unsure = (list[str]() for _ in range(4))
    for label, outcome in outcomes.items():
        name = spell_label(label)
        if outcome.precision < least_precision:
            reached = f"reaches {outcome.precision:.3f}" if outcome.right else "gets no row right"
            is_borderline = outcome.right and target.is_within_noise(outcome)
            (borderline if is_borderline else imprecise).append(f"{name} {reached}")
        if outcome.recall < least_recall:
            incomplete.append(f"{name} reaches {outcome.recall:.3f}")
        elif target.required_recall(outcome.positives) > least_recall:
            found = f"{outcome.recall:.0%} are found, at a precision of {outcome.precision:.3f}"
            unsure.append(f"{name} has {outcome.positives:.0f}, of which {found}")
    missed = "cannot be met on the held-out rows"
    too_few = "errs towards recall, since there are too few positives to promise it"
    for message, names in (
        (f"min_precision={target.min_precision} {missed}", imprecise),
        (f"min_precision={target.min_precision} is met only within noise", borderline),
        (f"min_recall={target.min_recall} {missed}", incomplete),
        (f"min_recall={target.min_recall} {too_few}", unsure),
    ):
        if names:
            warnings.warn(f"{message}: {first_few(names)}", RuleWarning, stacklevel=5)


def warn_of_abstention(target: Target, outcomes: Mapping[Label, Outcome]) -> None:
    """Warn of the labels that clearly miss the precision. Among many, half miss it by noise."""
    never = [spell_label(label) for label, outcome in outcomes.items() if not outcome.right]
    imprecise = [
        f"{spell_label(label)} reaches {outcome.share_right:.3f}"
        for label, outcome in outcomes.items()
        if outcome.right and target.is_refuted_by(outcome)
    ]
    for message, names in (
        (f"at min_precision={target.min_precision}, no held-out row rightly gets", never),
        (f"min_precision={target.min_precision} cannot be met on the held-out rows", imprecise),
    ):
        if names:
            warnings.warn(f"{message}: {first_few(names)}", RuleWarning, stacklevel=5)
