"""`RuleSet.recount`: renewing a model's counts and its profile of the data from labelled rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpurules.backends.arrays.device import HOST, HostArray
from gpurules.encoding.inputs.cells import on_host
from gpurules.errors import InputError, RuleWarning
from gpurules.evaluation.applying import Trace
from gpurules.evaluation.metrics.labels import label_matrix, labels_and_weights, require_same_rows
from gpurules.evaluation.metrics.regression import targets_and_weights
from gpurules.evaluation.refitting import with_refitted_amounts, with_refitted_points
from gpurules.prediction.bins import counted_groups
from gpurules.prediction.census import Census, Gone, nearest
from gpurules.prediction.decisions import DECIDERS, Decider, FirstMatch
from gpurules.prediction.distribution import Distribution
from gpurules.prediction.matching import Matches
from gpurules.prediction.predictor import Predictor
from gpurules.printable import counted
from gpurules.rules import Model, Rule, checksums
from gpurules.rules.conditions import Condition, Equality, Missing
from gpurules.rules.model import with_edits_noted
from gpurules.rules.profile import MOST_CATEGORIES, ColumnProfile, Profile, bin_key, rounded
from gpurules.rules.rule import MOST_MISTAKEN
from gpurules.rules.schema import orders_of
from gpurules.rules.spelling import shown

MOST_LISTED = 10


def recount(model: Model, X: Any, y: Any, sample_weight: Any, points: bool) -> Model:
    if points and not model.policy.adds_points:
        raise InputError("these rules have no points to refit, since a match decides")
    if model.policy.adds_points and model.stale and not points:
        advice = "Refit them with points=True, or --points"
        message = f"the edited rules keep points that were fitted before the edit. {advice}."
        warnings.warn(message, RuleWarning, stacklevel=3)
    if any(rule.covered for rule in model):
        model = replace(model, rules=with_edits_noted(model))
    if points and model.leads:
        message = "the leads were chosen for the old points: check the precision on other rows"
        warnings.warn(message, RuleWarning, stacklevel=3)
    has_classes = model.policy.has_classes
    truth, weights = _truth(model, y, sample_weight) if has_classes else _numbers(y, sample_weight)
    predictor = Predictor(model)
    census = Census(predictor.expected)
    _, n_rows, *pairs = predictor.matches(X, census)
    require_same_rows(n_rows, len(truth))
    rule, row = map(on_host, pairs)
    matches, covers = Matches(HOST, n_rows, rule, row), _matrix(row, rule, n_rows, len(model))
    rules, defaults = _with_counts(model, predictor.decider, matches, covers, truth, weights)
    model = replace(
        model,
        rules=tuple(rules),
        defaults=tuple(defaults),
        class_totals=tuple(map(_tidy, weights @ truth)) if has_classes else (),
        checksums="",
    )
    _warn_of_idle_rules(model, census)
    census.warn_of_misreadings(3, list(census.gone()))
    if points:
        refitted = with_refitted_points if has_classes else with_refitted_amounts
        model = refitted(model, covers, truth, weights)
    model = replace(model, profile=_profile(model, X, census, matches, truth, weights))
    # The other estimates would give a probability over 1/2 even to a rule that is mostly wrong.
    is_weak = any(2 * rule.errors >= rule.covered for rule in (*rules, *defaults))
    if is_weak and not model.policy.adds_points:
        return replace(model, estimate="smoothed")
    return model


def _truth(model: Model, y: Any, sample_weight: Any) -> tuple[HostArray, HostArray]:
    """Read the labels as ``[rows, classes]``, and the weights. An unlabelled row weighs 0."""
    rows, weights = labels_and_weights(model, y, sample_weight)
    truth = label_matrix(rows, model.classes)
    if not (weights @ truth).any():
        known = ", ".join(map(shown, model.classes[:MOST_LISTED]))
        raise InputError(
            f"there is nothing to count: no row has one of the model's labels, {known}"
        )
    return truth, weights


def _numbers(y: Any, sample_weight: Any) -> tuple[HostArray, HostArray]:
    """Read a regression model's targets as a matrix of one column, and the weights."""
    targets, weights = targets_and_weights(y, sample_weight)
    if not weights.any():
        raise InputError("there is nothing to count: no row has a target and a weight above 0")
    return np.where(weights > 0, targets, 0)[:, None], weights


def _matrix(row: HostArray, rule: HostArray, n_rows: int, n_rules: int) -> csr_array:
    """Make the sparse 0/1 matrix of rows by rules that has a 1 for each given pair."""
    return csr_array((np.ones(len(row)), (row, rule)), shape=(n_rows, n_rules))


def _with_counts(
    model: Model,
    decider: Decider,
    matches: Matches,
    covers: csr_array,
    truth: HostArray,
    weights: HostArray,
) -> tuple[list[Rule], list[Rule]]:
    """Return the rules and the defaults with new counts. ``covers`` is rows by rules."""
    every = model.rules + model.defaults
    if isinstance(decider, FirstMatch):
        # A rule of a decision list counts only the rows that it decides.
        n_rows = matches.n_rows
        decided = _matrix(np.arange(n_rows), decider.deciding_rule(matches), n_rows, len(every))
        every = tuple(_counted(model, every, decided, truth, weights))
    elif model.policy.has_classes:
        defaults = _counted_defaults(model, covers, decider.labels, truth, weights)
        return _counted(model, model.rules, covers, truth, weights), defaults
    else:
        covered = map(_tidy, [*(weights @ covers), weights.sum()])
        every = tuple(replace(rule, covered=n) for rule, n in zip(every, covered, strict=True))
    return list(every[:-1]), list(every[-1:])


def _counted(
    model: Model, rules: Sequence[Rule], covers: csr_array, truth: HostArray, weights: HostArray
) -> list[Rule]:
    """Give each rule its coverage and errors and, in a decision list, its commonest mistakes."""
    lists_errors = model.policy.is_ordered and len(model.classes) > 2
    by_class, recounted = covers.T @ (truth * weights[:, None]), []
    for rule, covered, counts in zip(rules, covers.T @ weights, by_class, strict=True):
        label = model.classes.index(rule.label)
        errors, counts[label] = covered - counts[label], 0
        worst = np.sort(np.argsort(-counts, stable=True)[: MOST_MISTAKEN * lists_errors])
        mistaken = tuple((model.classes[k], _tidy(counts[k])) for k in worst if counts[k])
        recounted.append(
            replace(rule, covered=_tidy(covered), errors=_tidy(errors), mistaken=mistaken)
        )
    return recounted


def _counted_defaults(
    model: Model, covers: csr_array, labels: HostArray, truth: HostArray, weights: HostArray
) -> list[Rule]:
    """A default counts the rows that no rule matches or, if multi-label, no rule of its label."""
    if model.label_form == "single":
        left = np.broadcast_to((covers.sum(axis=1) == 0)[:, None], truth.shape)
    else:
        label_of_rule = _matrix(np.arange(len(model)), labels, len(model), truth.shape[1])
        left = (covers @ label_of_rule).toarray() == 0
    wrong = truth if model.policy.denies_by_default else ~truth
    counts = zip(model.defaults, weights @ left, weights @ (left & wrong), strict=True)
    return [
        replace(rule, covered=_tidy(covered), errors=_tidy(errors), mistaken=())
        for rule, covered, errors in counts
    ]


def _tidy(weight: float) -> float:
    """Round away the floating-point noise in a sum of fractional weights."""
    return max(float(f"{weight:.12g}"), 0.0)


def _profile(
    model: Model, X: Any, census: Census, matches: Matches, truth: HostArray, weights: HostArray
) -> Profile:
    """Record the shares that `drift`, the scorecard and the contributions compare with.

    They are weighted as in a fit, so that a weighted sample stands for its population.
    """
    total = float(weights.sum())
    shares = np.bincount(matches.rule, weights[matches.row], len(model)) / total
    keys = map(checksums.of_conditions, model)
    of_rules = dict(zip(keys, map(rounded, shares.tolist()), strict=True))
    distribution = Distribution(model)
    distribution.add(DECIDERS[model.decision](model), matches, weights)
    columns = _column_profiles(model, X, census, weights)
    bins = _bins(model, X, truth[:, -1], weights)
    return Profile(matches.n_rows, columns, of_rules, bins, distribution.profile(total))


def _bins(
    model: Model, X: Any, target: HostArray, weights: HostArray
) -> dict[str, tuple[float, float | None]]:
    """Find each bin's share of the rows and mean ``target``, which is 1 for the second class."""
    if not (groups := counted_groups(model)):
        return {}
    trace, bins = Trace(model, X, [condition for group in groups for condition in group]), {}
    digits = 6 if model.policy.has_classes else 15
    for group in groups:
        in_bin = weights * trace.holds(group, np.arange(len(weights)))
        mean = float(f"{in_bin @ target / in_bin.sum():.{digits}g}") if in_bin.any() else None
        bins[bin_key(group)] = rounded(in_bin.sum() / weights.sum()), mean
    return bins


def _column_profiles(
    model: Model, X: Any, census: Census, weights: HostArray
) -> dict[str, ColumnProfile]:
    """Find each tested column's share of missing values, and the shares of its categories."""
    n_rows, spelled, columns = census.rows, census.spelled(), {}
    weighted = _weighted_shares(model, X, census, weights) if np.ptp(weights) else {}
    for name, n_missing in sorted(census.missing.items()):
        missing = weighted.get(Missing.of(name), n_missing / n_rows)
        columns[name] = ColumnProfile(rounded(missing))
        if name in spelled:
            shares = {
                category: weighted.get(Equality.of(name, category), count / n_rows)
                for category, count in spelled[name].items()
            }
            tested = census.expected.categories.get(name, ())
            columns[name] = ColumnProfile.of_categories(missing, shares, tested, n_rows)
    return columns


def _weighted_shares(
    model: Model, X: Any, census: Census, weights: HostArray
) -> dict[Condition, float]:
    """Weigh the missing values and the categories that a profile keeps. A census only counts."""
    tests: list[Condition] = [
        Missing.of(column.name)
        for column in model.schema.columns
        if column.name in census.missing and column.type not in ("text", "flag")
    ]
    for name, found in census.spelled().items():
        kept = found if len(found) <= MOST_CATEGORIES else census.expected.categories.get(name, ())
        tests += [Equality.of(name, category) for category in kept]
    if not tests:
        return {}
    trace, rows, shares = Trace(model, X, tests), np.arange(len(weights)), weights / weights.sum()
    return {test: float(shares @ trace.holds([test], rows)) for test in tests}


def _warn_of_idle_rules(model: Model, census: Census) -> None:
    """Warn of tested categories that no row has, and of rules that cover no row."""
    orders = orders_of(model.schema.columns)
    problems = [
        str(Gone(name, category, None, nearest(category, found)))
        for name, found in census.spelled().items()
        for category in census.expected.categories.get(name, ())
        if category not in found and category not in orders.get(name, ())
    ]
    if len(problems) > MOST_LISTED:
        problems[MOST_LISTED:] = [f"{len(problems) - MOST_LISTED:,} more categories are in no row"]
    if idle := [str(number) for number, rule in enumerate(model, 1) if not rule.covered]:
        numbers = ", ".join(idle[:MOST_LISTED]) + ", ..." * (len(idle) > MOST_LISTED)
        problems.append(f"no row is left for {counted(len(idle), 'rule')} (number {numbers})")
    if problems:
        warnings.warn("; ".join(problems), RuleWarning, stacklevel=4)
