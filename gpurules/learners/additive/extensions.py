"""From a backend's best conditions for some parents to the rules that they would make."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.arrays.logarithm import host_ln, ln
from gpurules.backends.arrays.matrix import ItemCondition, ItemSet, Run
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals
from gpurules.learners.additive.model import Fit, Rule
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import among, column_of, conjoined, items_of, opposite, size_of
from gpurules.learners.theory import Conjunction


class Parent(NamedTuple):
    """Conditions to which one more is to be added. A *root* has none."""

    output: int
    conditions: Conjunction = ()
    block_key: float = 0.0
    rule: Rule | None = None
    """The rule of the model that has these conditions, if there is one."""
    weight: float = 0.0
    """That rule's weight."""

    @property
    def key(self) -> tuple[Hashable, ...]:
        return self.output, frozenset(self.conditions), self.rule is None


class Extension(NamedTuple):
    parent: Parent
    rule: Rule
    saving: float
    """It is above 0 for an exception: see `_saving`."""


class _CategorySet(NamedTuple):
    condition: ItemCondition | ItemSet
    parent: int
    sums: HostArray


class Extender:
    def __init__(self, problem: Problem) -> None:
        self.engine, self.language = engine, language = problem.engine, problem.language
        self._conjunction_cost = problem.conjunction_cost
        self._has_mirror = np.zeros(max((run.stop for run in engine.runs), default=0) + 1, bool)
        """Whether a root offers an item's opposite too. ``NOT term`` alone says nothing new."""
        self._is_one_sided = np.zeros_like(self._has_mirror)
        """Whether the backend has already taken the better side of a threshold."""
        for run in engine.runs:
            known, has_two_values = slice(run.start, run.known_stop), run.stop - run.start == 2
            self._has_mirror[known] = run.ordered or (has_two_values and not run.has_missing)
            self._is_one_sided[known] = run.ordered and run.has_missing and language.against
        self._chance_in = {run: _chance_in(run) for run in engine.runs}

    def best_first(
        self,
        problem: Problem,
        fit: Fit,
        parents: Sequence[Parent],
        proposals: Proposals,
        penalty: float,
    ) -> Iterator[Extension]:
        """Each parent with each condition that was proposed for it, and with its opposite.

        Their order is by a first estimate of merit, which knows nothing of the other rules.
        """
        sets, negation = (
            list(self._category_sets(problem, proposals, penalty)),
            self.language.negation,
        )
        parent = np.append(proposals.parent, [found.parent for found in sets]).astype(np.int64)
        sums = np.column_stack([np.array(proposals.sums), *(found.sums for found in sets)])
        size = np.append(np.ones(len(proposals.item)), [size_of(found[:1]) for found in sets])
        parent_sums = np.zeros((4, len(parents)))
        parent_sums[:, proposals.parent] = proposals.totals

        # From here on, the arrays have an element for each side: a condition or its opposite.
        has_opposite = np.array([bool(p.conditions) for p in parents])[parent]
        has_opposite[: len(proposals.item)] |= self._has_mirror.take(proposals.item, mode="clip")
        has_opposite[: len(proposals.item)] &= ~self._is_one_sided.take(proposals.item, mode="clip")
        source = np.append(np.arange(len(parent)), np.flatnonzero(has_opposite))
        is_opposite, parent = np.arange(len(source)) >= len(parent), parent[source]
        sums, parent_sums = sums[:, source], parent_sums[:, parent]
        sums = np.where(is_opposite, parent_sums - sums, sums)
        facts = [(len(p.conditions), size_of(p.conditions), p.weight, p.block_key) for p in parents]
        length, parent_size, weight, block_key = np.array(facts).T[:, parent]
        output = np.array([p.output for p in parents])[parent]
        by_output = (*fit.derivatives[1:3], problem.positives, problem.weights)
        cover, total = Sums(*sums), Sums(*(column[output] for column in by_output))

        # A parent in the model is paid for already, and its weight can move as an intercept can.
        is_new = weight == 0
        around = Sums(*np.where(is_new, total, parent_sums))
        gradient, curvature = gains.net_of_total(cover, around)
        sign = np.where(gradient < 0, -1, 1)
        ridge = problem.ridges(cover, total, gradient, curvature)
        gain = gains.gain(gradient, np.maximum(curvature, 0) + ridge)
        saving = _saving(problem, Sums(*parent_sums), cover, weight) * (sign * weight > 0)
        n_charged = np.where(is_new, length, saving <= 0)
        chance = problem.conjunction_cost * problem.chance_unit * n_charged
        merit = (gain - chance) / problem.cost(parent_size * is_new + size[source])
        merit = np.where(saving > 0, np.maximum(merit, saving), merit)

        # The two sides of a lone condition say the same, so they rank together. Two classes read
        # best with the rarer side, and more classes with the side that speaks for one.
        better_side = np.full(len(merit), -np.inf)
        np.maximum.at(better_side, source, merit)
        is_second = cover.weight * 2 > total.weight if problem.n_outputs == 1 else sign < 0
        order = np.lexsort((is_second, source, -np.where(length, merit, better_side[source])))
        # Where the data cannot tell a prefix from a term within it, that term is safer.
        item = np.append(proposals.item, np.zeros(len(sets), np.int64))[source]
        groups = 4 * parent + 2 * is_opposite + (sign > 0)
        within = self.language.nesting.best_within(groups, item, gain)
        order = order[(gain > within + TUNING.prefix_margin)[order]]
        order = order if self.language.against else order[sign[order] > 0]
        # Terms that overlap much, such as a word and its prefix, are about equally common.
        share = np.minimum(cover.weight, total.weight - cover.weight) / total.weight
        numbers = (output, sign, ridge / problem.stiffness, np.where(length, block_key, share))

        codes = (2 * proposals.item + proposals.negated).tolist()
        columns = [
            column[order].tolist() for column in (parent, source, is_opposite, saving, *numbers)
        ]
        for at, k, is_turned, its_saving, *its_numbers in zip(*columns, strict=True):
            new = ItemCondition.from_code(codes[k]) if k < len(codes) else sets[k - len(codes)][0]
            if added := opposite(self.engine, new, negation) if is_turned else new:
                old = parents[at].rule
                conditions = conjoined(self.engine, parents[at].conditions, added, negation)
                rule = self._rule(its_numbers, conditions, old)
                if old and its_saving > 0:  # an exception is no chance finding
                    rule = rule._replace(chance=min(rule.chance, old.chance))
                yield Extension(parents[at], rule, its_saving)

    def shortened(self, rule: Rule, conditions: Conjunction) -> Rule:
        """The rule with only some of its conditions."""
        shorter = self._rule(rule[:4], conditions, None)
        return shorter._replace(chance=min(shorter.chance, rule.chance))

    def _rule(self, numbers: Sequence[Any], conditions: Conjunction, parent: Rule | None) -> Rule:
        output, sign, ridge, block_key = numbers
        size, chance = 0, self._conjunction_cost * (len(conditions) - 1)
        for condition in conditions:
            items, run = items_of(condition), self.engine.runs and column_of(self.engine, condition)
            size, chance = (
                size + len(items),
                chance + (self._chance_in[run] * len(items) if run else 0),
            )
        # A lone condition means the same as its opposite, and so do a column's only two values.
        meaning: Hashable = (run.start,) if run and run.known_stop - run.start == 2 else items
        identity = (output, meaning if len(conditions) == 1 else frozenset(conditions))
        return Rule(output, sign, ridge, block_key, size, chance, conditions, identity, parent)

    def _category_sets(
        self, problem: Problem, proposals: Proposals, penalty: float
    ) -> Iterator[_CategorySet]:
        """A column's categories are put in order of their Newton steps, and cut where best."""
        if all(run.ordered for run in self.engine.runs):
            return
        gradient, curvature = gains.net_of_total(proposals.sums, proposals.totals)
        order = np.argsort(-abs(gradient) / (curvature + 1), kind="stable")
        columns = (order, proposals.parent[order], proposals.item[order], gradient[order] > 0)
        groups: dict[tuple[int, Run, bool], list[int]] = {}
        for at, parent, item, rises in zip(*(column.tolist() for column in columns), strict=True):
            if (run := self.engine.run_of(item)) and not run.ordered and item < run.known_stop:
                groups.setdefault((parent, run, rises), []).append(at)
        if not (groups := {key: places for key, places in groups.items() if len(places) > 1}):
            return
        # The groups lie end to end, so that one pass scores every cut of every group.
        members, lengths = np.concatenate(list(groups.values())), list(map(len, groups.values()))
        starts, sums = np.cumsum(lengths) - lengths, np.array(proposals.sums)[:, members]
        first, running = starts.repeat(lengths), sums.cumsum(axis=1)
        running, size = running - (running - sums)[:, first], np.arange(len(members)) - first + 1
        chance = np.repeat([self._chance_in[run] for _, run, _ in groups], lengths) * size
        totals = Sums(*np.array(proposals.totals)[:, members])
        profit = gains.split_gain(host_ln, problem.prior, Sums(*running), totals)
        profit, items = profit - problem.prices(size, chance, penalty), proposals.item[members]
        for (parent, run, _), start, length in zip(groups, starts.tolist(), lengths, strict=True):
            last = start + 1 + int(profit[start + 1 : start + length].argmax())
            condition = among(run, items[start : last + 1].tolist(), self.language.negation)
            yield _CategorySet(condition, parent, running[:, last])


def _chance_in(run: Run) -> float:
    """What chance gains from picking the best threshold or category of a column."""
    n_values = run.known_stop - run.start
    if run.ordered:
        return TUNING.threshold_cost * ln(max(n_values - 1, 1)) / ln(255)
    return TUNING.category_cost * min(max(n_values - 2, 0) / 64, 1)


def _saving(problem: Problem, parent: Sums, kept: Sums, weight: HostArray) -> HostArray:
    """About how far the loss falls if the rows that an exception leaves out lose a weight.

    An *exception* is an extension whose last condition removes rows that nearly all contradict the
    parent, and more of them than chance can explain. Any other extension saves 0.
    """
    in_parent, in_kept = (
        np.where(weight > 0, sums.positives, sums.weight - sums.positives)
        for sums in (parent, kept)
    )
    agreeing = in_parent - in_kept
    surprise = (parent.weight - kept.weight - agreeing) * in_parent / parent.weight
    is_exception = surprise > problem.information * (1 + agreeing / TUNING.agreeing_rows)
    return np.asarray(is_exception * (kept.gradient - parent.gradient) * weight / (1 + abs(weight)))
