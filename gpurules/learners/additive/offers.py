"""From the conditions that a backend proposes to candidate rules, the most promising first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.layout import NONE
from gpurules.backends.logarithm import host_ln
from gpurules.backends.matrix import ItemCondition, ItemSet
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals
from gpurules.backends.rows import Rows
from gpurules.learners.additive import constants
from gpurules.learners.additive.bodies import Bodies
from gpurules.learners.additive.model import Drafts
from gpurules.learners.additive.problem import Problem
from gpurules.learners.conjunctions import among, column_of, conjoined, opposite, size_of
from gpurules.learners.theory import Conjunction

Key: TypeAlias = tuple[int, frozenset[object]]
"""An output, and conditions in any order."""


class Parent(NamedTuple):
    output: int
    conditions: Conjunction
    family: float = 0.0
    rows: Rows | None = None
    """Those of a rule that is in the model, which an extension then only has to correct."""

    @property
    def key(self) -> Key:
        return self.output, frozenset(self.conditions)


class Offers(NamedTuple):
    merit: HostArray
    parent: HostArray
    drafts: Drafts

    @classmethod
    def of_all(cls, parts: Sequence["Offers"]) -> "Offers":
        merit, parent, drafts = zip(*parts, strict=True)
        columns = map(np.concatenate, zip(*drafts, strict=True))
        return cls(np.concatenate(merit), np.concatenate(parent), Drafts(*columns))

    def only(self, places: HostArray) -> "Offers":
        return Offers(self.merit[places], self.parent[places], self.drafts.only(places))

    @property
    def best_first(self) -> HostArray:
        return np.argsort(-self.merit, kind="stable")


class _Sides(NamedTuple):
    """Ways to extend the parents, with an element or a column each."""

    parent: HostArray
    source: HostArray
    """A place among the conditions."""
    is_opposite: HostArray
    size: HostArray
    sums: HostArray


def offers(
    problem: Problem,
    bodies: Bodies,
    parents: Sequence[Parent],
    proposals: Proposals,
    totals: Sums,
    bar: float,
) -> Offers:
    """``totals`` are by output. ``bar`` is about the merit that it takes to join the model."""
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
    ridge = gains.ridge(host_ln, problem.prior, own, total, sign)
    gain = gains.gain(gradient, np.maximum(curvature, 0) + ridge)
    merit = (gain - constants.CONJUNCTION_COST * problem.chance_unit * n_conditions) / (
        size + sides.size
    )
    family = np.minimum(own.weight, total.weight - own.weight) / total.weight
    # Of two ways to say the same, two classes read best with the rarer, and more with "for".
    is_second = own.weight * 2 > total.weight if problem.n_outputs == 1 else sign < 0
    rank = np.where(n_conditions == 0, _better_side(merit, sides.source), merit)
    order = np.lexsort((is_second, sides.source, -rank))
    if not problem.language.against:
        order = order[sign[order] > 0]

    body = _bodies_of(problem, bodies, parents, proposals, [own[0] for own in sets], sides, order)
    inherited = np.array([own.family for own in parents], np.float64)[sides.parent]
    family = np.where(n_conditions == 0, family, inherited)
    drafts = Drafts(output, body, family, sign, ridge / problem.stiffness)
    return Offers(merit, sides.parent, drafts).only(order[body[order] != NONE])


def _bodies_of(
    problem: Problem,
    bodies: Bodies,
    parents: Sequence[Parent],
    proposals: Proposals,
    sets: Sequence[ItemCondition | ItemSet],
    sides: _Sides,
    wanted: HostArray,
) -> HostArray:
    """By side. NONE where no rule can say it."""
    engine, may_negate, n_listed = problem.engine, problem.language.negation, len(proposals.item)
    is_term, body = ~engine.in_run[proposals.item], np.full(len(sides.source), NONE)
    is_root = np.array([not own.conditions for own in parents])[proposals.parent]
    body[:n_listed] = np.where(is_root & is_term, proposals.item, NONE)
    rest = wanted[body[wanted] == NONE]
    codes = [bodies.codes_of(own.conditions) for own in parents]
    lines = zip(*(own.tolist() for own in (rest, *(own[rest] for own in sides[:3]))), strict=True)
    for at, parent, source, is_opposite in lines:
        if source < n_listed and is_term[source]:  # it never narrows an earlier condition
            if may_negate or not is_opposite:
                code = 2 * proposals.item.item(source) + is_opposite
                body[at] = bodies.number_of((*codes[parent], code))
            continue
        new: ItemCondition | ItemSet | None
        if source < n_listed:
            new = ItemCondition(proposals.item.item(source), proposals.negated.item(source))
        else:
            new = sets[source - n_listed]
        if not is_opposite or (new := opposite(engine, new, may_negate)):
            conditions = conjoined(engine, parents[parent].conditions, new, may_negate)
            body[at] = bodies.number_of(bodies.codes_of(conditions))
    return body


def _both_sides(
    problem: Problem,
    parents: Sequence[Parent],
    proposals: Proposals,
    sets: Sequence[tuple[ItemCondition | ItemSet, int, HostArray]],
    parent_sums: HostArray,
) -> _Sides:
    """Each condition, and its opposite unless that only turns a lone term or category round."""
    parent = np.append(proposals.parent, [own[1] for own in sets]).astype(np.int64)
    sums = np.column_stack([np.array(proposals.sums), *(own[2] for own in sets)])
    size = np.append(np.ones(len(proposals.item)), [size_of(own[:1]) for own in sets])
    has_opposite = np.array([bool(own.conditions) for own in parents])[parent]
    if problem.engine.runs:
        for at, item in enumerate(proposals.item.tolist()):
            if (run := problem.engine.run_of(item)) and run.ordered and item < run.known_stop:
                # Where values can be missing, the backend has taken the better side.
                has_opposite[at] = not (run.has_missing and problem.language.against)
            elif run and run.known_stop - run.start == 2 and not run.has_missing:
                has_opposite[at] = True
    source = np.append(np.arange(len(parent)), np.flatnonzero(has_opposite))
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
        gain = gains.split_gain(host_ln, problem.prior, Sums(*running), Sums(*totals[:, members]))
        last = 1 + int(np.argmax(gain[1:] - bar * np.arange(1, len(members))))
        items = proposals.item[members[: last + 1]].tolist()
        yield among(run, items, problem.language.negation), parent, running[:, last]
