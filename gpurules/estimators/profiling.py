"""Counts the model's `Profile`, which says what the training data was like, for detecting drift.

The engine does the counting on the data that it already holds. The results are shares of the rows,
without class weights, since new data will not have those.
"""

import math
import warnings
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import count, islice
from operator import and_, or_

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.contract import LONGEST_MARGIN
from gpurules.backends.engine import Engine
from gpurules.backends.engine.hardware import ANY_HARDWARE
from gpurules.backends.handles.additive import Additive, Covers, Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.losses import LOGISTIC, SOFTMAX, SQUARED
from gpurules.backends.requests import Differentiate, Margins, Weigh
from gpurules.encoding.encoded import Encoded, Lookup
from gpurules.encoding.features import Categories, Ranks, RunFeature
from gpurules.encoding.labels.quantities import Quantities, TargetScale
from gpurules.encoding.labels.targets import Targets
from gpurules.errors import RuleWarning
from gpurules.learners.search import RULES_A_STEP, Search
from gpurules.learners.theory import Theory
from gpurules.prediction.bins import counted_groups
from gpurules.prediction.census import Expectation, Gone, nearest
from gpurules.prediction.decisions import Sum, Vote
from gpurules.prediction.distribution import SAMPLED_ROWS, score_profile
from gpurules.prediction.partitioned import evaluate
from gpurules.prediction.points import has_two_sides, offset_for
from gpurules.rules import Model, Rule, checksums
from gpurules.rules.conditions import Condition, Equality, Missing, Threshold, Within
from gpurules.rules.profile import (
    MOST_CATEGORIES,
    ColumnProfile,
    Profile,
    ScoreProfile,
    bin_key,
    rounded,
)

MARGINS = np.arange(-LONGEST_MARGIN, LONGEST_MARGIN + 1)
MOST_POINTS = 2**29
"""A model's points must add up to less than this, since the engine's scores have 32 bits."""
MOST_GROUPS = 32
"""Undoing class weights takes a pass for each class, so beyond so many the scores go uncounted."""


def profile_training(
    engine: Engine, encoded: Encoded, targets: Targets, theory: Theory, model: Model
) -> Search[Profile]:
    weigher = _Weigher(engine, targets)
    columns = yield from _count_columns(engine, encoded, targets, model, weigher)
    rules = yield from _count_rules(engine, theory, model, weigher)
    bins = yield from _count_bins(engine, encoded, targets, model, weigher)
    score = yield from _count_scores(engine, encoded, targets, theory, model, weigher)
    return Profile(targets.n_rows, columns, rules, bins, score)


def _count_columns(
    engine: Engine, encoded: Encoded, targets: Targets, model: Model, weigher: "_Weigher"
) -> Search[dict[str, ColumnProfile]]:
    """Count the missing values and the categories of each column that the model uses."""
    tested, wanted = Expectation(model).categories, {c.name for c in model.schema.columns}
    features, start = [], 0
    for feature in encoded.features:
        if isinstance(feature, RunFeature) and feature.column.name in wanted:
            features.append((feature, start, _items(feature, tested[feature.column.name])))
        start += feature.n_items
    where = (start + item for _, start, items in features for item in items)
    shares = iter((yield from weigher.shares(engine.having(item, item + 1) for item in where)))
    columns = {}
    for feature, _, items in features:
        of_item, name = dict(zip(items, shares, strict=False)), feature.column.name
        missing = of_item.get(feature.n_known, 0.0)
        if values := _categories(feature):
            of_value = {value: of_item.get(item, 0.0) for item, value in enumerate(values)}
            columns[name] = ColumnProfile.of_categories(
                missing, of_value, tested[name], targets.n_rows
            )
            _warn_of_unknown(name, tested[name], {*of_value, *feature.column.notation.order})
        else:
            columns[name] = ColumnProfile(rounded(missing))
    return columns


def _count_rules(
    engine: Engine, theory: Theory, model: Model, weigher: "_Weigher"
) -> Search[dict[str, float]]:
    """Count the rules' shares of the rows, where their counts in the model do not give those."""
    shares: dict[Rule, float] = {}
    pairs = list(zip(model, theory.rules, strict=True))
    if model.label_form != "single":  # The class totals do not add up to the rows.
        (((total,),),) = yield [Weigh([engine.all_rows], [engine.all_rows])]
        shares = {rule: (item_rule.p + item_rule.n) / total for rule, item_rule in pairs}
    elif weigher.is_weighted:
        learned = {rule: item_rule.conditions for rule, item_rule in pairs if not item_rule.written}
        covered = yield from weigher.shares(map(engine.cover, learned.values()))
        shares = dict(zip(learned, covered, strict=True))
    return {checksums.of_conditions(rule): rounded(share) for rule, share in shares.items()}


def _count_scores(
    engine: Engine,
    encoded: Encoded,
    targets: Targets,
    theory: Theory,
    model: Model,
    weigher: "_Weigher",
) -> Search[ScoreProfile | None]:
    """Count the distribution of the scores, as prediction would on the training rows."""
    find = _TrainingRows(engine, encoded).meeting
    covers = (find(r.written) if r.written else engine.cover(r.conditions) for r in theory.rules)
    if not model.policy.adds_points:
        given = _given_by_plain_rules(engine, model, covers)
        return score_profile(model, (), (yield from weigher.shares(given)))
    is_too_long = sum(abs(rule.points) for rule in model.rules + model.defaults) >= MOST_POINTS
    if (model.classes and is_too_long) or len(weigher.groups) > MOST_GROUPS:
        return None
    rows, one_in = engine.all_rows, targets.n_rows // SAMPLED_ROWS
    scorer = _Scorer(
        model, covers, weigher, engine.sample([rows], 0, one_in) if one_in > 1 else rows
    )
    return (yield from scorer.votes() if model.classes else scorer.amounts())


def _given_by_plain_rules(engine: Engine, model: Model, covers: Iterable[Rows]) -> Iterable[Rows]:
    """Return the rows that get each class."""
    given, left = dict.fromkeys(model.classes, ~engine.all_rows), engine.all_rows
    for rule, cover in zip(model, covers, strict=True):
        given[rule.label] |= left & cover
        if model.policy.is_ordered:
            left -= cover
    if model.policy.is_ordered:
        given[model.defaults[0].label] |= left
    return given.values()


class _Scorer:
    """Has the engine count the rows by their scores, under a model whose points add up."""

    def __init__(
        self, model: Model, covers: Iterable[Rows], weigher: "_Weigher", rows: Rows
    ) -> None:
        self.model, self.weigher, self.rows = model, weigher, rows
        decider = (Vote if model.classes else Sum)(model)
        order = np.argsort(decider.labels, stable=True)
        self.covers = Covers(decider.labels[order], Masks(covers).only(order))
        self.starts, self.points = decider.start, decider.points[order]

    def votes(self) -> Search[ScoreProfile]:
        """Count the rows by the label that they get, and by their score."""
        model = self.model
        are_rivals = model.label_form == "single" and len(model.classes) > 1
        # A margin counts a tie that the label wins as one more point. Doubling keeps the two apart.
        loss = SOFTMAX if are_rivals else LOGISTIC
        shares = yield from self._margins(loss, 2 * self.starts, 2 * self.points, 1)
        bars = np.array([max(2 * model.lead_of(label), 1) for label in model.classes])
        labels = (shares * (bars[:, None] <= MARGINS)).sum(axis=1)
        if not are_rivals:
            return score_profile(model, (), labels if model.label_form != "single" else [1.0])
        if has_two_sides(model):
            scores, by_margin = MARGINS // 2 - offset_for(model, model.classes[1]), shares[1]
        else:
            scores, by_margin = MARGINS // 2, shares.sum(axis=0) * (MARGINS > 0)
        by_score = np.bincount(scores - scores[0], by_margin)
        return score_profile(model, enumerate(by_score, scores[0]), labels)

    def amounts(self) -> Search[ScoreProfile | None]:
        """Count a regression's predictions. Margins have few steps, so it zooms in on them."""
        low, high = int(self.points[self.points < 0].sum()), int(self.points[self.points > 0].sum())
        if high - low >= MOST_POINTS:
            return None
        while True:
            centre, step = (low + high) // 2, (high - low) // (2 * LONGEST_MARGIN - 2) + 1
            (shares,) = yield from self._margins(LOGISTIC, np.array([-centre]), self.points, step)
            first, last = np.searchsorted(np.cumsum(shares), [0.05, 0.95])
            edges = centre + step * MARGINS
            if step == 1 or last - first > LONGEST_MARGIN // 4:
                return score_profile(self.model, zip(edges + self.starts, shares, strict=True), ())
            low, high = int(edges[first]), int(edges[last]) + step

    def _margins(
        self, loss: int, starts: HostArray, points: HostArray, step: int
    ) -> Search[HostArray]:
        """Return the share of the rows that has each of `MARGINS`, as ``[outputs, margins]``."""
        weigher, weights = self.weigher, np.zeros((len(starts), len(MARGINS)))
        truth = Masks(weigher.engine.classes if self.model.classes else [weigher.engine.all_rows])
        for group, factor in zip(weigher.groups, weigher.factors, strict=True):
            rows = Masks([(self.rows & group).stored()] * len(starts))
            (found,) = yield [
                Margins(Additive(loss, truth, rows, starts, self.covers, points), step)
            ]
            weights += found.sum(axis=1) / (factor or math.inf)
        return np.asarray(weights / (weights[0].sum() or 1))


def _count_bins(
    engine: Engine, encoded: Encoded, targets: Targets, model: Model, weigher: "_Weigher"
) -> Search[dict[str, tuple[float, float | None]]]:
    """Count each scorecard bin's share of the rows, and its rate of positives or mean target."""
    if not (groups := counted_groups(model)):
        return {}
    covers = list(map(_TrainingRows(engine, encoded).meeting, groups))
    shares = yield from weigher.shares(covers)
    if isinstance(targets, Quantities):
        means = yield from _mean_targets(engine, targets.scale, covers)
    else:
        hits = yield from weigher.shares(rows & engine.classes[1] for rows in covers)
        means = [rounded(h / s) if s else None for h, s in zip(hits, shares, strict=True)]
    figures = zip(map(rounded, shares), means, strict=True)
    return dict(zip(map(bin_key, groups), figures, strict=True))


def _mean_targets(
    engine: Engine, scale: TargetScale, covers: Sequence[Rows]
) -> Search[list[float | None]]:
    """Find each cover's mean target. Where every score is 0, its gradient is their sum."""
    huge, zeros = engine.classes[-1] if scale.n_huge else ~engine.all_rows, np.zeros(len(covers))
    truth, rules = Masks([engine.all_rows]), Covers(zeros, Masks(covers))
    parts = [(~huge, scale.unit)] + [(huge, scale.huge_unit)] * bool(scale.n_huge)
    found = yield [
        Differentiate(Additive(SQUARED, truth, Masks([rows]), np.zeros(1), rules, zeros))
        for rows, _ in parts
    ]
    weights = sum(part.curvatures for part in found)
    with np.errstate(invalid="ignore"):
        pairs = zip(found, parts, strict=True)
        offsets = sum(part.gradients / weights * unit for part, (_, unit) in pairs)
    decimals = 5 - math.floor(math.log10(scale.unit))  # The fixed point holds no more.
    means = (scale.origin + np.asarray(offsets)[1:]).tolist()
    return [None if math.isnan(mean) else round(mean, decimals) for mean in means]


class _TrainingRows:
    """Finds the training rows that meet conditions on the values of columns."""

    def __init__(self, engine: Engine, encoded: Encoded) -> None:
        self._engine, self._encoded, self._lookup = engine, encoded, Lookup(encoded)
        self._missing, start = dict[str, Rows](), 0
        self._ranks: dict[str, dict[object, int]] = {}
        for feature in encoded.features:
            if isinstance(feature, Ranks):
                self._ranks[feature.column.name] = dict(zip(feature.values, count(start)))
            start += feature.n_items
            if isinstance(feature, RunFeature) and feature.has_missing:
                self._missing[feature.column.name] = engine.having(start - 1, start)

    def meeting(self, conditions: Iterable[Condition]) -> Rows:
        return reduce(and_, map(self._rows, conditions), self._engine.all_rows)

    def _rows(self, condition: Condition) -> Rows:
        """Make a condition's rows from items where that is exact, and else test the data itself."""
        engine, encoded, name = self._engine, self._encoded, condition.subject
        if condition.members != (condition,):
            return reduce(and_ if condition.negated else or_, map(self._rows, condition.members))
        match condition:
            case Missing() if name not in encoded.ignored and encoded.types.get(name) != "text":
                return self._missing.get(name, ~engine.all_rows)
            case Within(value=(low, high)) if not condition.negated and -math.inf != low:
                below = self._rows(Threshold.of(name, low, negated=True))
                return below if high == math.inf else below & self._rows(Threshold.of(name, high))
            case Equality() if condition.negated:
                return ~self._rows(condition.opposite()) & ~self._rows(Missing.of(name))
            case Equality() if name in self._ranks:
                rank = self._ranks[name].get(condition.value)
                return ~engine.all_rows if rank is None else engine.having(rank, rank + 1)
        item = self._lookup.item(condition)
        if item is not None and encoded.condition(item) == condition:
            return engine.where(item)
        # A user wrote this condition, and it divides the rows as no item does.
        truth = evaluate(encoded.source, encoded.schema([condition]), [condition], ANY_HARDWARE)
        return engine.adopt(truth.masks[0, :], truth.device)


class _Weigher:
    """Weighs sets of rows without their class weights, which new data will not have."""

    def __init__(self, engine: Engine, targets: Targets) -> None:
        self.engine = engine
        self.is_weighted = targets.form == "single" and len(set(targets.class_factors)) > 1
        self.groups = engine.classes if self.is_weighted else [engine.all_rows]
        self.factors = targets.class_factors if self.is_weighted else (1.0,)

    def shares(self, covers: Iterable[Rows]) -> Search[list[float]]:
        covers, shares = iter(covers), []
        while batch := list(islice(covers, max(RULES_A_STEP, len(self.engine.classes)))):
            (weights,) = yield [Weigh([self.engine.all_rows, *batch], self.groups)]
            total, *by_cover = (
                sum(w / f for w, f in zip(row, self.factors, strict=True) if f) for row in weights
            )
            shares += [weight / total for weight in by_cover]
        return shares


def _categories(feature: RunFeature) -> Sequence[str]:
    if isinstance(feature, Categories) and feature.column.type == "category":
        return list(map(str, feature.values))
    return ()


def _items(feature: RunFeature, tested: Collection[str]) -> list[int]:
    """List the items of a column to count. Of many categories, only the tested ones are."""
    values = _categories(feature)
    kept = [
        k for k, value in enumerate(values) if len(values) <= MOST_CATEGORIES or value in tested
    ]
    return kept + [feature.n_known] * feature.has_missing


def _warn_of_unknown(name: str, tested: Iterable[str], found: Collection[str]) -> None:
    """Warn of each category that a user's rule tests and the training data lacks."""
    for category in tested:
        if category not in found:
            gone = Gone(name, category, None, nearest(category, found))
            warnings.warn(f"start_from or initial_rules: {gone}", RuleWarning, stacklevel=6)
