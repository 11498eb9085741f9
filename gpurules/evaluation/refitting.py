"""`recount(points=True)`: refitting the points of fixed rules by ridge regression."""

import math
import warnings
from dataclasses import replace
from decimal import Decimal

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax

from gpurules.backends.arrays.device import HostArray
from gpurules.encoding.labels.quantities import encode_quantities
from gpurules.errors import RuleWarning
from gpurules.evaluation.metrics.regression import mean, root_mean_square
from gpurules.prediction.decisions import Vote
from gpurules.prediction.points import has_two_sides, positive_label
from gpurules.rules import Model
from gpurules.rules.amounts import in_lowest_terms, power_of_ten
from gpurules.rules.conditions import Condition, Cut, Equality, Missing, Threshold, Within, as_cut
from gpurules.rules.limits import MAX_EXPONENT, MAX_POINTS, MAX_TOTAL, MIN_EXPONENT
from gpurules.rules.schema import orders_of

RIDGE = 1.0
"""The L2 penalty, which gives each rule's log-odds a normal prior of variance 1 / RIDGE."""
START_RIDGE = 0.01
"""The intercepts' penalty is only large enough to keep that of a class without rows finite."""
ROUNDING_ERROR = 0.001
"""Rounding a regression's amounts may add this share to the mean squared error."""
LEAST_NOISE = 1e-6
"""The noise is taken to be at least this share of the variance, so that amounts stay round."""

Bounds = list[tuple[float | None, float | None]]


def with_refitted_points(
    model: Model, covers: csr_array, truth: HostArray, weights: HostArray
) -> Model:
    """Fit a logistic regression. ``covers`` is rows by rules, and ``truth`` rows by classes."""
    vote, (n_rules, n_classes) = Vote(model), (len(model), len(model.classes))
    weights = _as_evidence(weights)
    if vote.single_label:
        weights = weights * truth.any(axis=1)
    by_rule = covers.T.tocsr()
    ridge = np.concatenate([np.full(n_rules, RIDGE), np.full(n_classes, START_RIDGE)])

    def objective(parameters: HostArray) -> tuple[float, HostArray]:
        table = np.zeros((n_rules, n_classes))
        table[np.arange(n_rules), vote.labels] = parameters[:n_rules]
        logits = covers @ table + parameters[n_rules:]
        if vote.single_label:
            logs = log_softmax(logits, axis=1)
            losses, predicted = -logs * truth, np.exp(logs)
        else:
            losses, predicted = np.logaddexp(0, logits) - logits * truth, expit(logits)
        gradients = (predicted - truth) * weights[:, None]
        of_rules = (by_rule @ gradients)[np.arange(n_rules), vote.labels]
        loss = weights @ losses.sum(axis=1) + ridge @ parameters**2 / 2
        return float(loss), np.concatenate([of_rules, gradients.sum(axis=0)]) + ridge * parameters

    def fitted(guess: HostArray, bounds: object = None) -> HostArray:
        return np.asarray(minimize(objective, guess, jac=True, method="L-BFGS-B", bounds=bounds).x)

    def in_points(log_odds: HostArray) -> list[int]:
        return [round(x) for x in np.clip(log_odds / vote.scale, -MAX_POINTS, MAX_POINTS).tolist()]

    best = fitted(
        np.zeros(n_rules + n_classes), _monotone_bounds(model) + [(None, None)] * n_classes
    )
    points = in_points(best[:n_rules])
    # Refit the intercepts with the rounded points held fixed, to make up for the rounding.
    best[:n_rules] = np.array(points) * vote.scale
    start = fitted(best, [(w, w) for w in best[:n_rules]] + [(None, None)] * n_classes)[n_rules:]
    starts = in_points(start - start[0] if vote.single_label else start + vote.scale / 2)
    starts = [start + offset for start, offset in zip(starts, vote.offsets.tolist(), strict=True)]
    return _with_points(model, points + starts, model.scale)


def with_refitted_amounts(
    model: Model, covers: csr_array, truth: HostArray, weights: HostArray
) -> Model:
    """Fit a regression model's amounts by least squares, treating huge targets as a fit does.

    The ordinary rows are fitted first. The rules that mostly cover rows with huge targets are then
    fitted to what is left of those targets. A huge target that no such rule covers is left out.
    """
    y, bounds = truth[:, 0], _monotone_bounds(model)
    scale = encode_quantities(y, weights)[0].scale
    is_huge = scale.is_huge(y) & (weights > 0)
    for_huge = (np.where(is_huge, weights, -weights) @ covers > 0) & scale.has_room_for_huge
    is_covered = covers @ for_huge > 0
    if n_left_out := np.count_nonzero(is_huge & ~is_covered):
        scale.warn_of_left_out(int(n_left_out))

    def only(is_free: HostArray) -> Bounds:
        return [pair if free else (0, 0) for pair, free in zip(bounds, is_free, strict=True)]

    points, exponent = _least_squares(covers, y, weights * ~is_huge, only(~for_huge), scale.origin)
    amounts = [Decimal(n).scaleb(exponent) for n in points]
    if for_huge.any():
        left = y - covers @ np.array(amounts[:-1], float) - float(amounts[-1])
        points, coarse = _least_squares(covers, left, weights * is_covered, only(for_huge), None)
        amounts = [a + Decimal(n).scaleb(coarse) for a, n in zip(amounts, points, strict=True)]
        exponent = max(min(exponent, coarse), _finest(sum(map(abs, amounts))))
    whole, exponent = in_lowest_terms([round(a.scaleb(-exponent)) for a in amounts], exponent)
    return _with_points(model, whole, power_of_ten(exponent))


def _least_squares(
    covers: csr_array, y: HostArray, weights: HostArray, bounds: Bounds, origin: float | None
) -> tuple[list[int], int]:
    """Return the points of the rules and of the start, and the exponent of a point's amount.

    The ridge is a prior under which an amount varies as much as the target does. A point is the
    coarsest power of ten whose rounding adds little to the squared error. ``origin`` is a middle
    value of ``y``, or None to fit without an intercept.
    """
    shares, n_rows = weights / weights.sum(), _as_evidence(weights).sum()
    has_start, origin = origin is not None, origin or 0.0
    y = np.where(weights > 0, y - origin, 0)  # A constant target then has no spread at all.
    centre, means = mean(y, weights) * has_start, shares @ covers * has_start
    spread = root_mean_square(y - centre, weights) or abs(origin) or 1.0
    products = csr_array(covers.T @ covers.multiply(shares[:, None]))
    standard = (y - centre) / spread
    variance, correlations = mean(standard**2, weights), (shares * standard) @ covers

    def covariances(amounts: HostArray) -> HostArray:
        return np.asarray(products @ amounts - means * (means @ amounts))

    def error(amounts: HostArray, ridge: float = 0) -> tuple[float, HostArray]:
        """The mean squared error and its gradient, with the spread as the unit."""
        fitted = covariances(amounts) + ridge * amounts
        return float(variance + amounts @ (fitted - 2 * correlations)), 2 * (fitted - correlations)

    best, noise = np.zeros(len(bounds)), variance
    # Each fit estimates the noise variance, which sets the ridge of the next.
    for _ in range(3 if bounds else 0):
        best = minimize(
            error, best, (noise / n_rows,), "L-BFGS-B", True, bounds=bounds, tol=1e-14
        ).x
        noise = max(error(best)[0], LEAST_NOISE * variance)

    finest = _finest(abs(origin + centre) + 2 * spread * np.abs(best).sum())
    for exponent in range(min(finest + 16, MAX_EXPONENT), finest - 1, -1):
        step = power_of_ten(exponent)
        points = np.rint(best * (spread / step))
        # The start absorbs the mean of the rounding errors, and is then rounded itself.
        start = origin / step + (centre / step - means @ points)
        changes, miss = points * (step / spread) - best, (round(start) - start) * step / spread
        if changes @ covariances(changes) + miss**2 <= ROUNDING_ERROR * noise:
            break
    return [*map(int, points), round(start)], exponent


def _finest(total: float | Decimal) -> int:
    """The lowest exponent at which amounts of this total size add up exactly."""
    return min(max((2 * Decimal(total) / MAX_TOTAL).adjusted() + 1, MIN_EXPONENT), MAX_EXPONENT)


def _as_evidence(weights: HostArray) -> HostArray:
    """Scale small weights up to a mean of 1, or the ridge would outweigh the rows."""
    return weights / min(float(weights[weights > 0].mean()), 1.0)


def _with_points(model: Model, points: list[int], scale: float) -> Model:
    """``points`` are those of the rules and then of the defaults."""
    pairs = zip(model.rules + model.defaults, points, strict=True)
    rules = tuple(replace(rule, points=n) for rule, n in pairs)
    return replace(model, rules=rules[: len(model)], defaults=rules[len(model) :], scale=scale)


def _monotone_bounds(model: Model) -> Bounds:
    """Bound each rule's points so that they keep the model's ``monotone`` directions.

    A sum of rules keeps them if each rule does, so a rule that goes both ways can have no points.
    """
    directions, orders = dict(model.monotone), orders_of(model.schema.columns)
    bounds: Bounds = []
    for rule in model:
        towards = -1 if has_two_sides(model) and rule.label != positive_label(model) else 1
        signs = {
            towards * directions[part.subject] * side
            for condition in rule.conditions
            for part in (condition.members if condition.terms else [as_cut(condition, orders)])
            if part.subject in directions
            for side in _sides(part)
        }
        bounds.append((0 if 1 in signs else None, 0 if -1 in signs else None))
    if both := [str(number) for number, pair in enumerate(bounds, 1) if pair == (0, 0)]:
        message = f"monotone allows no points for rule {', '.join(both)}, which rises and falls"
        warnings.warn(f"{message}: change the rule or the monotone line", RuleWarning, stacklevel=5)
    return bounds


def _sides(condition: Condition) -> list[int]:
    """List +1 if a rise in the column can make the condition hold, and -1 if it can break it."""
    sign = -1 if condition.negated else 1
    match condition:
        case Missing():
            return []
        case Cut():
            return [sign * side for side in _sides(condition.value.threshold)]
        case Threshold():
            return [] if condition.value == math.inf else [1 if condition.above else -1]
        case Within(value=(low, high)):
            return [sign] * (low != -math.inf) + [-sign] * (high != math.inf)
        case Equality() if condition.value in (0, 1):  # The column is 0/1 or boolean.
            return [sign if condition.value else -sign]
    return [sign] if condition.terms else [1, -1]
