"""From the conditions that a backend proposes to candidate rules, the most promising first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HOST, HostArray
from gpurules.backends.logarithm import ArrayLogarithm
from gpurules.backends.matrix import ItemCondition, ItemSet
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals
from gpurules.backends.rows import Rows
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.conjunctions import among, column_of, conjoined, opposite, size_of
from gpurules.learners.boosted.model import Key
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.theory import Conjunction

_ln = ArrayLogarithm(HOST)


class Parent(NamedTuple):
    output: int
    conditions: Conjunction
    family: float | None = None
    rows: Rows | None = None
    """Those of a rule that is in the model, which an extension then only has to correct."""

    @property
    def key(self) -> Key:
        return self.output, frozenset(self.conditions)


class Offer(NamedTuple):
    merit: float
    parent: int
    output: int
    conditions: Conjunction
    family: float
    sign: int
    ridge: float


class _Sides(NamedTuple):
    """Ways to extend the parents, with an element or a column each."""

    parent: HostArray
    source: HostArray
    """A place among the conditions."""
    is_opposite: HostArray
    size: HostArray
    sums: HostArray


def offers(
    problem: Problem, parents: Sequence[Parent], proposals: Proposals, totals: Sums, bar: float
) -> Iterator[Offer]:
    """``totals`` are by output. ``bar`` is about the merit that it takes to join the model."""
    engine, language, n_listed = problem.engine, problem.language, len(proposals.item)
    parent_sums = np.zeros((4, len(parents)))
    parent_sums[:, proposals.parent] = proposals.totals
    sets = list(_category_sets(problem, proposals, bar))
    sides = _both_sides(problem, parents, proposals, sets, parent_sums)

    output, n_conditions, size, is_in_model = np.array(
        [(p.output, len(p.conditions), size_of(p.conditions), bool(p.rows)) for p in parents]
    ).T[:, sides.parent]
    own, total = Sums(*sides.sums), Sums(*np.array(totals)[:, output])
    around = Sums(*np.where(is_in_model, parent_sums[:, sides.parent], total))
    gradient, curvature = gains.net_of_total(own, around)
    sign = np.where(gradient < 0, -1, 1)
    ridge = gains.ridge(_ln, problem.prior, own, total, sign)
    gain = gains.gain(gradient, np.maximum(curvature, 0) + ridge)
    merit = (gain - constants.CONJUNCTION_COST * problem.chance_unit * n_conditions) / (
        size + sides.size
    )
    family = np.minimum(own.weight, total.weight - own.weight) / total.weight
    # Of two ways to say the same, two classes read best with the rarer, and more with "for".
    is_second = own.weight * 2 > total.weight if problem.n_outputs == 1 else sign < 0
    rank = np.where(n_conditions == 0, _better_side(merit, sides.source), merit)
    order = np.lexsort((is_second, sides.source, -rank))
    if not language.against:
        order = order[sign[order] > 0]

    items, negated = proposals.item.tolist(), proposals.negated.tolist()
    columns = (merit, sides.parent, sides.source, sides.is_opposite, family, sign)
    lines = zip(
        *(own[order].tolist() for own in (*columns, ridge / problem.stiffness)), strict=True
    )
    for value, at, source, is_opposite, own_family, own_sign, own_ridge in lines:
        new: ItemCondition | ItemSet | None
        if source < n_listed:
            new = ItemCondition(items[source], negated[source])
        else:
            new = sets[source - n_listed][0]
        if is_opposite and (new := opposite(engine, new, language.negation)) is None:
            continue
        parent = parents[at]
        conditions = conjoined(engine, parent.conditions, new, language.negation)
        own_family = own_family if parent.family is None else parent.family
        yield Offer(value, at, parent.output, conditions, own_family, own_sign, own_ridge)


def _both_sides(
    problem: Problem,
    parents: Sequence[Parent],
    proposals: Proposals,
    sets: Sequence[tuple[ItemCondition | ItemSet, int, HostArray]],
    parent_sums: HostArray,
) -> _Sides:
    """Each condition, and its opposite unless that only turns a lone term or category round."""
    parent = np.r_[proposals.parent, [own[1] for own in sets]].astype(np.int64)
    sums = np.column_stack([np.array(proposals.sums), *(own[2] for own in sets)])
    size = np.r_[np.ones(len(proposals.item)), [size_of(own[:1]) for own in sets]]
    has_opposite = np.array([bool(own.conditions) for own in parents])[parent]
    if problem.engine.runs:
        for at, item in enumerate(proposals.item.tolist()):
            if (run := problem.engine.run_of(item)) and run.ordered and item < run.known_stop:
                # Where values can be missing, the backend has taken the better side.
                has_opposite[at] = not (run.has_missing and problem.language.against)
            elif run and run.known_stop - run.start == 2 and not run.has_missing:
                has_opposite[at] = True
    source = np.r_[np.arange(len(parent)), np.flatnonzero(has_opposite)]
    is_opposite = np.arange(len(source)) >= len(parent)
    sums = np.where(is_opposite, parent_sums[:, parent[source]] - sums[:, source], sums[:, source])
    return _Sides(parent[source], source, is_opposite, size[source], sums)


def _better_side(merit: HostArray, source: HostArray) -> HostArray:
    best = np.full(len(merit), -np.inf)
    np.maximum.at(best, source, merit)
    return np.asarray(best[source])


def _category_sets(
    problem: Problem, proposals: Proposals, bar: float
) -> Iterator[tuple[ItemCondition | ItemSet, int, HostArray]]:
    """A set, its parent and its sums: a column's categories by gradient, cut where best."""
    if all(run.ordered for run in problem.engine.runs):
        return
    gradient, curvature = gains.net_of_total(proposals.sums, proposals.totals)
    groups: dict[tuple[int, int, bool], list[int]] = {}
    for at in np.argsort(-abs(gradient) / (curvature + 1), kind="stable").tolist():
        run = column_of(problem.engine, ItemCondition(int(proposals.item[at])))
        if run and not run.ordered:
            key = (int(proposals.parent[at]), run.start, bool(gradient[at] > 0))
            groups.setdefault(key, []).append(at)
    sums, totals = np.array(proposals.sums), np.array(proposals.totals)
    for (parent, start, _), members in groups.items():
        run = problem.engine.run_of(start)
        if run is None or len(members) < 2:
            continue
        running = np.cumsum(sums[:, members], axis=1)
        gain = gains.split_gain(_ln, problem.prior, Sums(*running), Sums(*totals[:, members]))
        last = 1 + int(np.argmax(gain[1:] - bar * np.arange(1, len(members))))
        items = proposals.item[members[: last + 1]].tolist()
        yield among(run, items, problem.language.negation), parent, running[:, last]
