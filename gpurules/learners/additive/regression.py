"""The entry for numbers: from a numeric target, through the search, to rules with round amounts.

The engine holds the targets scaled to a small range. Targets far outside the range of the *usual*
ones are *huge*. They would swamp the loss, so they get a separate fit. See `TargetScale`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import host_ln
from gpurules.backends.handles.additive import Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.losses import SQUARED, UNIT_TARGET, Totals
from gpurules.backends.reductions.gains import TINY, Prior, Sums, split_gain
from gpurules.backends.requests import Differentiate, Proposals
from gpurules.encoding.labels.quantities import TargetScale
from gpurules.errors import InputError
from gpurules.learners.additive.hessian import sweep
from gpurules.learners.additive.learning import why_no_conditions, without_learned_rules
from gpurules.learners.additive.model import Fit, Model
from gpurules.learners.additive.problem import LEAST_PENALTY, Language, Problem
from gpurules.learners.additive.stepwise import search
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.additive.updating import update
from gpurules.learners.search import Progress, Search, weigh_sides
from gpurules.learners.task import Budget, Start, Task
from gpurules.learners.theory import ItemRule, Theory
from gpurules.rules import amounts, limits

LEAST_NOISE = 2**9 / UNIT_TARGET
"""Below this standard deviation, a backend's squared residuals round to nothing."""
UNIT_PRECISION = 4.0
"""At this precision, a row loses half its squared residual."""
CONSTANT_RIDGE = 1e12
"""With so much `Prior.least_evidence`, no evidence can loosen a ridge."""
ROUNDING_ERROR = 0.001
"""Rounding the amounts may add this share to the mean squared error."""
LARGEST_DETOUR = 64
MOST_SIZE_ON_A_TABLE = 200
FEWEST_HUGE = 3
"""A rule for huge targets must cover so many of them."""
MOST_GIVEN = 256
"""The weights of the user's rules must add up to less than this, so that a score fits an int32."""


@dataclass(frozen=True)
class Regression(Problem):
    """A problem with a Gaussian loss: a row's squared residual over twice the noise variance.

    Gains and penalties are thus in nats, as they are for classes. The noise is not known at the
    start, so the search estimates it again whenever the model has grown.
    """

    sums: HostArray = field(default_factory=lambda: np.zeros(1))
    squares: HostArray = field(default_factory=lambda: np.zeros(1))
    """The weighted sums of the targets, and of their squares."""
    kurtosis: float = 0.0
    """The excess kurtosis of the target, which the noise is taken to share."""

    def weighed(self) -> Search[Self]:
        problem = yield from super().weighed()
        # Where every score is 0, the derivatives give the sums of the targets and of their squares.
        at_zero = Model.without_rules(np.zeros(1))
        _, (loss, sums, _, _) = yield from Fit.of(
            replace(problem, loss=SQUARED, precision=UNIT_PRECISION), at_zero
        )
        problem = replace(problem, sums=sums, squares=np.array([2 * loss]))
        return problem.with_noise(problem.variance)

    @property
    def totals(self) -> Totals:
        return Totals(np.maximum(self.weights, TINY), self.sums, self.squares)

    @cached_property
    def variance(self) -> float:
        """The variance of the target."""
        weights, sums, squares = (float(total[0]) for total in self.totals)
        return max(squares / weights - (sums / weights) ** 2, LEAST_NOISE**2)

    @property
    def minority(self) -> float:
        """A numeric target carries as much information as two classes of equal size."""
        return float(self.weights[0]) / 2

    @property
    def weight_unit(self) -> float:
        """Half a standard deviation changes the null loss as a log-odds of 1 does at even odds."""
        return math.sqrt(self.variance) / 2

    @cached_property
    def prior(self) -> Prior:
        ridge = TUNING.amount_ridge * self.small_data_factor * self.ridge_scale / self.variance
        return Prior(ridge * CONSTANT_RIDGE, CONSTANT_RIDGE, 1.0, 0.0)

    @property
    def most_size(self) -> float:
        """A table with little noise has far more significant rules than anyone would read."""
        return round(
            super().most_size * (1 - self.narrowness) + MOST_SIZE_ON_A_TABLE * self.narrowness
        )

    def with_noise(self, variance: float) -> Self:
        """Set the precision. It has four bits, so that its products with weights are exact."""
        mantissa, exponent = math.frexp(
            UNIT_PRECISION / min(max(variance, LEAST_NOISE**2), self.variance)
        )
        return replace(self, precision=math.ldexp(round(16 * mantissa), exponent - 4))

    def with_noise_of(self, loss: float, n_rules: int) -> Self:
        # Rules that were chosen for their fit make the residuals smaller than new rows would.
        n_rows = float(self.weights[0])
        freedom = max(n_rows - TUNING.freedom_a_rule * n_rules, n_rows / 10, TINY)
        return self.with_noise(self.squared_error(loss) / freedom)

    def squared_error(self, loss: float) -> float:
        return 2 * loss * UNIT_PRECISION / self.precision

    def ridges(
        self, cover: Sums, total: Sums, gradient: HostArray, curvature: HostArray
    ) -> HostArray:
        """Loosen each ridge by the size of the rule's first step, as a Cauchy prior would.

        Under a constant ridge, it would pay to divide a large amount among near copies of its rule.
        """
        tightest = self.prior.strength / CONSTANT_RIDGE
        step = gradient / (np.maximum(curvature, 0) + tightest)
        loosening = tightest / self.ridge_scale * step * step / 2 * self.credibility(step)
        return np.asarray(tightest / (1 + loosening))

    def may_detour(self, size: int) -> bool:
        """In a larger model the detour takes a fifth of the time, and hardly changes the error."""
        return size <= LARGEST_DETOUR

    def credibility(self, steps: HostArray) -> HostArray:
        """Return Bennett's bound over the Gaussian one, for noise that comes in rare jumps.

        A rule that catches a few extreme rows of a long tail then gains a few nats for each, as if
        they were a rare class, and not half their squared residuals.
        """
        jump = math.sqrt(max(self.kurtosis, 0))
        u = np.maximum(abs(steps) * jump * math.sqrt(self.precision / UNIT_PRECISION), 1e-3)
        return np.asarray(2 * ((1 + u) * host_ln(1 + u) - u) / (u * u))

    def affordable(self, cost: float) -> float:
        """Cap a cost, so that a rule that explains a quarter of the variance can always pay."""
        return max(min(cost, self.null_loss / 4), LEAST_PENALTY)

    def surprise(self, found: Proposals) -> HostArray:
        """Use the gain, whose ridge keeps one row with a large residual from being a discovery."""
        return np.asarray(split_gain(host_ln, self.prior, found.sums, found.totals))

    def curvature_alone(self, sides: HostArray) -> float:
        return float(sides.sum()) * self.precision / UNIT_PRECISION


class _Part(NamedTuple):
    """A fit to the usual or to the huge targets. A weight of 1 is an amount of ``unit``."""

    fit: Fit
    unit: float
    tolerance: float
    """The mean squared error, in weights, that rounding may add."""


def learn_regression(task: Task, scale: TargetScale) -> Search[Theory]:
    """Learn rules for the huge targets if any tell them apart, and then for the usual ones."""
    engine, everything = task.engine, Masks([task.engine.all_rows])
    huge = engine.classes[-1] if scale.n_huge else ~engine.all_rows
    usual = Masks([~huge]) if scale.n_huge else everything
    language = Language.of(task, may_lower=True)
    problem = Regression(engine, SQUARED, language, task.budget, everything, everything)
    given, for_huge = _given_weights(task, scale)
    # From here on, ``huge`` keeps only the rows that no rule accounts for.
    for rows in for_huge:
        huge -= rows
    parts = []
    if scale.has_room_for_huge:
        of_huge = yield from _fit_huge((yield from replace(problem, truth=Masks([huge])).weighed()))
        parts.append(_Part(of_huge, scale.huge_unit, LEAST_NOISE**2))
        left = task.budget.less(of_huge.model.n_rules, of_huge.model.size)
        problem = replace(problem, budget=left)
        for rows in of_huge.model.rules.masks.sets:
            huge -= rows

    problem = yield from replace(problem, rows=usual, kurtosis=scale.kurtosis).weighed()
    sample = yield from problem.sample(task.seed)
    empty = without_learned_rules(sample, task.given, given)
    fresh = yield from search(problem, sample, empty, Progress(1.0))
    problem, fit = replace(problem, precision=fresh.problem.precision), fresh.fit
    if task.start:
        found = fit.model.only(fit.model.weights != 0)
        fit = yield from update(task, _within_reach(task.start, scale), fresh, found, empty)
    noise = problem.squared_error(fit.derivatives.loss) / problem.weights[0]
    tolerance = max(noise * max(ROUNDING_ERROR, 1 / problem.weights[0]), LEAST_NOISE**2)
    parts.append(_Part(fit, scale.unit, tolerance))

    theory = yield from _theory(task, parts, scale.origin, huge)
    if len(theory.rules) > len(task.given):
        return theory
    if scale.lowest == scale.highest:
        return replace(theory, why_empty="y has the same value in all its usual rows")
    allowed = " that monotone allows" if task.trend else ""
    why = yield from why_no_conditions(problem, fit.model)
    return replace(theory, why_empty=why or f"no condition{allowed} explains y better than chance")


def _given_weights(task: Task, scale: TargetScale) -> tuple[HostArray, list[Rows]]:
    """Return the weights of the user's rules, and the rows of those that are for huge targets.

    Such a rule has no weight among the usual targets.
    """
    weights = np.array([rule.points or 0 for rule in task.given]) * task.point
    most = 2 * scale.huge_unit / scale.unit * scale.has_room_for_huge
    for_huge = (abs(weights) > 2) & (abs(weights) <= most)
    weights[for_huge] = 0
    if abs(weights).sum() > MOST_GIVEN:
        raise InputError(
            "the amounts of initial_rules are hundreds of times the range of y: are they in "
            "another unit?"
        )
    return weights, [task.given[at].rows for at in np.flatnonzero(for_huge).tolist()]


def _within_reach(start: Start, scale: TargetScale) -> Start:
    """Clip the old model's weights to the range of the usual targets, which is at most 2.

    If there are huge targets, a larger weight was for them, and their rules are learned afresh.
    """
    rules = [r for r in start.rules if abs(r.weight) <= 2 or r.is_pinned or not scale.n_huge]
    rules = [rule._replace(weight=min(max(rule.weight, -2), 2)) for rule in rules]
    intercepts = np.clip(np.subtract(start.intercepts, scale.origin / scale.unit), -2, 2)
    return start._replace(rules=rules, intercepts=intercepts.tolist())


def _fit_huge(problem: Regression) -> Search[Fit]:
    """Find the rules whose rows mostly have huge targets, and fit them by least squares.

    The other rows have a target of 0 here. There is no intercept and no ridge, since even a tiny
    share of a huge amount would swamp those rows.
    """
    empty = Model.without_rules(problem.baseline)
    problem = replace(problem, budget=Budget(*(most / 2 for most in problem.budget)))
    found = yield from search(problem, problem, empty, Progress(0))
    rules, share = found.fit.model.rules, float(problem.positives[0] / problem.weights[0])
    sides = yield from weigh_sides(list(rules.masks.sets), problem.truth.sets[0])
    n_huge, n_usual = np.reshape(sides, (-1, 2)).T
    # Any one huge value can be isolated by chance, so the rule must pay for all its conditions.
    surprise = n_huge * host_ln((n_huge + TINY) / (n_huge + n_usual + TINY) / share)
    is_real = (n_huge >= FEWEST_HUGE) & (surprise > rules.size * problem.full_naming_cost)
    rules = rules.only(is_real & (n_huge > n_usual))

    model, order = Model(rules, np.zeros(1), np.zeros(len(rules))), np.arange(len(rules))
    ((_, gradients, _, overlaps),) = yield [Differentiate(model.as_additive(problem), len(rules))]
    # Sweeping every rule solves the normal equations.
    weights, is_swept = gradients[None, 1:].copy(), np.zeros((1, len(rules)), bool)
    overlaps = overlaps * (1 + TINY * np.eye(len(rules)))  # One rule may be the sum of others.
    sweep(overlaps[None], weights, is_swept, 0 * order, order)
    model = model.at(np.append(0.0, weights), problem)
    return (yield from Fit.of(problem, model))


def _theory(task: Task, parts: Sequence[_Part], origin: float, left_out: Rows) -> Search[Theory]:
    """Round the parts' amounts, and put the rules that move predictions most first in each.

    The last part is that of the usual targets. All amounts are whole multiples of one power of ten.
    """
    engine = task.engine
    exponents = [_coarsest(part, 0.0) for part in parts[:-1]]
    exponents.append(_coarsest(parts[-1], origin))
    given_scale = task.point * parts[-1].unit
    finest = min(exponents + [amounts.exponent_of(given_scale)] * bool(task.given))
    largest = abs(origin) + sum(abs(p.fit.model.parameters).sum() * p.unit for p in parts)
    largest += sum(abs(rule.points or 0) for rule in task.given) * given_scale
    finest = max(finest, _exponent_above(2 * largest / limits.MAX_TOTAL), limits.MIN_EXPONENT)

    rules, covers = list[ItemRule](), list[Rows]()
    for rule in task.given:
        points = round((rule.points or 0) * given_scale / amounts.power_of_ten(finest))
        rules.append(ItemRule((), 0, 0, 0, points=points, written=rule.conditions))
        covers.append(rule.rows)
    for part, exponent in zip(parts, exponents, strict=True):
        model, shares = part.fit.model, part.fit.shares
        exponent = max(exponent, finest)
        start, by_rule, _ = _rounded(part, origin, exponent)
        factor = 10 ** (exponent - finest)
        for at in np.argsort(-(model.weights**2) * shares * (1 - shares), kind="stable").tolist():
            rule, points = model.rules.records[at], int(by_rule[at]) * factor
            if (points and rule.sign) or rule.is_pinned:
                written = rule.old.conditions if rule.old else ()
                conditions = () if written else rule.conditions
                rules.append(ItemRule(conditions, 0, 0, 0, points=points, written=written))
                covers.append(model.rules.masks.sets[at])
    rules.append(ItemRule((), 0, 0, 0, points=start * factor))
    sides = yield from weigh_sides([*covers, engine.all_rows, left_out], engine.all_rows)
    *rules, default = (rule._replace(p=p) for rule, (p, _) in zip(rules, sides, strict=False))
    return Theory(
        rules, [default], "sum", scale=amounts.power_of_ten(finest), left_out=sides[-1][0]
    )


def _coarsest(part: _Part, origin: float) -> int:
    """Find the highest power of ten to which the amounts round with no loss that matters.

    No rule may round to 0, or the rules would depend on the target's unit.
    """
    model = part.fit.model
    weights = abs(model.weights[~model.rules.is_given])
    smallest = weights[weights >= LEAST_NOISE].min(initial=max(abs(origin) / part.unit, 1.0))
    exponent = min(_exponent_above(smallest * part.unit) - 1, limits.MAX_EXPONENT)
    while exponent > limits.MIN_EXPONENT and _rounded(part, origin, exponent)[2] > part.tolerance:
        exponent -= 1
    return exponent


def _rounded(part: _Part, origin: float, exponent: int) -> tuple[int, HostArray, float]:
    """Return the start and the rules in whole points, and the squared error that this adds."""
    fit, step = part.fit, amounts.power_of_ten(exponent) / part.unit
    weights, shares = fit.model.weights, fit.shares
    points = np.rint(weights / step) * (abs(weights) >= LEAST_NOISE)
    changes = (points * step - weights) * ~fit.model.rules.is_given * (points != 0)
    # The start makes up for the changes, and takes the mean of what the search has left.
    _, gradients, curvatures, _ = fit.derivatives
    intercept = fit.with_weights(np.where(fit.model.rules.sign, points * step, weights)).intercepts
    start = (origin / part.unit + float(intercept[0] + gradients[0] / curvatures[0])) / step
    error = math.fsum(changes**2 * shares * (1 - shares)) + ((round(start) - start) * step) ** 2
    return round(start), points, error


def _exponent_above(number: float) -> int:
    """Return the exponent of the lowest power of ten above the number."""
    return int(f"{number:e}".partition("e")[2]) + 1
