"""From a backend's best conditions for some parents to the rules that they would make."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.logarithm import host_ln, ln
from gpurules.backends.matrix import ItemCondition, ItemSet
from gpurules.backends.reductions import gains
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals
from gpurules.learners.additive.model import Rule
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import among, column_of, conjoined, items_of, opposite, size_of
from gpurules.learners.theory import Conjunction


class Parent(NamedTuple):
    """Conditions to which one more is to be added. A *root* has none."""

    output: int
    conditions: Conjunction = ()
    block_key: float = 0.0
    is_in_model: bool = False
    replaces: int = 0
    place: int = -1
    weight: float = 0.0


class Extension(NamedTuple):
    merit: float
    """A first estimate, which allows for the parent but not for the other rules of the model."""
    parent: int
    rule: Rule
    profit: float


class _CategorySet(NamedTuple):
    condition: ItemCondition | ItemSet
    parent: int
    sums: HostArray


class Extender:
    def __init__(self, problem: Problem) -> None:
        self.engine, self.language = engine, language = problem.engine, problem.language
        self._has_mirror = np.zeros(engine.n_items, bool)
        """Whether a root offers an item's opposite too. `NOT term` alone only turns a rule round."""
        self._is_one_sided = np.zeros(engine.n_items, bool)
        """Whether the backend has already taken the better side of a threshold."""
        for run in engine.runs:
            known, has_two_values = slice(run.start, run.known_stop), run.stop - run.start == 2
            self._has_mirror[known] = run.ordered or (has_two_values and not run.has_missing)
            self._is_one_sided[known] = run.ordered and run.has_missing and language.against
        self.conjunction_cost = problem.conjunction_cost
        self._forms: dict[Conjunction, tuple[int, float, object]] = {}

    def best_first(
        self,
        problem: Problem,
        parents: Sequence[Parent],
        proposals: Proposals,
        totals: HostArray,
        penalty: float,
    ) -> Iterator[Extension]:
        """Each proposed condition and its opposite, after its parent. ``totals`` are by output."""
        sets = list(self._category_sets(problem, proposals, penalty))
        parent = np.append(proposals.parent, [found.parent for found in sets]).astype(np.int64)
        sums = np.column_stack([np.array(proposals.sums), *(found.sums for found in sets)])
        size = np.append(np.ones(len(proposals.item)), [size_of(found[:1]) for found in sets])
        parent_sums = np.zeros((4, len(parents)))
        parent_sums[:, proposals.parent] = proposals.totals
        facts = [(p.output, len(p.conditions), size_of(p.conditions) - p.replaces * TUNING.x7, p.is_in_model) for p in parents]
        facts_by_parent = np.array(facts).T

        has_opposite, listed = facts_by_parent[1, parent] > 0, slice(len(proposals.item))
        has_opposite[listed] |= self._has_mirror[proposals.item]
        has_opposite[listed] &= ~self._is_one_sided[proposals.item]
        source = np.append(np.arange(len(parent)), np.flatnonzero(has_opposite))
        is_opposite, parent = np.arange(len(source)) >= len(parent), parent[source]
        sums = np.where(is_opposite, parent_sums[:, parent] - sums[:, source], sums[:, source])

        output, length, parent_size, is_in_model = facts_by_parent[:, parent].astype(int)
        cover, total = Sums(*sums), Sums(*totals[:, output])
        # A parent in the model has a weight that can move, as the intercept has.
        around = Sums(*np.where(is_in_model, parent_sums[:, parent], total))
        gradient, curvature = gains.net_of_total(cover, around)
        sign = np.where(gradient < 0, -1, 1)
        ridge = gains.ridge(host_ln, problem.prior, cover, total, sign)
        gain = gains.gain(gradient, np.maximum(curvature, 0) + ridge)
        chance = problem.conjunction_cost * problem.chance_unit * np.where(is_in_model, 1, length) * TUNING.x2
        merit = (gain - chance) / problem.cost(parent_size + size[source])
        weight = np.array([p.weight for p in parents])[parent]
        left = Sums(*(parent_sums[:, parent] - sums))
        agreeing = np.where(weight > 0, left.positives, left.weight - left.positives)
        expected = agreeing - np.sign(weight) * left.gradient
        profit = abs(weight) * (expected * (1 + abs(weight) / 2) / (1 + abs(weight) + weight * weight / 2) - agreeing)
        profit *= sign * weight > 0
        merit = np.maximum(merit, np.where(profit > 0, profit, -np.inf)) if TUNING.x9 else merit

        # The two sides of a lone condition say the same, so they rank together. Two classes read
        # best with the rarer side, and more classes with the side that speaks for one.
        better_side = np.full(len(merit), -np.inf)
        np.maximum.at(better_side, source, merit)
        is_second = cover.weight * 2 > total.weight if problem.n_outputs == 1 else sign < 0
        order = np.lexsort((is_second, source, -np.where(length, merit, better_side[source])))
        order = order if self.language.against else order[sign[order] > 0]
        # Terms that overlap much, such as a word and its prefix, are about equally common.
        share = np.minimum(cover.weight, total.weight - cover.weight) / total.weight
        block_key = np.where(length, np.array([p.block_key for p in parents])[parent], share)

        codes = (2 * proposals.item + proposals.negated).tolist()
        columns = (merit, profit, parent, source, is_opposite, output, sign, ridge / problem.stiffness)
        lines = zip(*(column[order].tolist() for column in (*columns, block_key)), strict=True)
        engine, may_negate = self.engine, self.language.negation
        for its_merit, its_profit, at, k, is_turned, *numbers in lines:
            new = ItemCondition.from_code(codes[k]) if k < len(codes) else sets[k - len(codes)][0]
            if added := opposite(engine, new, may_negate) if is_turned else new:
                conditions = conjoined(engine, parents[at].conditions, added, may_negate)
                yield Extension(its_merit, at, self.rule(conditions, *numbers, parents[at].replaces), its_profit)

    def rule(
        self, conditions: Conjunction, output: int, sign: int, ridge: float, block_key: float, replaces: int
    ) -> Rule:
        if conditions not in self._forms:
            self._forms[conditions] = self._form(conditions)
        size, chance, meaning = self._forms[conditions]
        return Rule(output, sign, ridge, block_key, size, chance, conditions, (output, meaning), replaces)

    def _form(self, conditions: Conjunction) -> tuple[int, float, object]:
        """The size and the chance gain of some conditions, and a key for what they mean."""
        size, chance, run = 0, self.conjunction_cost * (len(conditions) - 1), None
        for condition in conditions:
            items, run = items_of(condition), column_of(self.engine, condition)
            size += len(items)
            chance += self._chance_of(run) * len(items) if run else 0.0
        if len(conditions) > 1:
            return size, chance, frozenset(conditions)
        return size, chance, (run.start,) if run and run.known_stop - run.start == 2 else items

    @staticmethod
    @cache
    def _chance_of0(n: int) -> float:
        return ln(max(n - 1, 1)) / ln(255)

    def _chance_of(self, run) -> float:
        return TUNING.threshold_cost * self._chance_of0(run.known_stop - run.start) if run.ordered else TUNING.member_cost * min(run.known_stop - run.start - 2, 64) / 64

    def _category_sets(
        self, problem: Problem, proposals: Proposals, penalty: float
    ) -> Iterator[_CategorySet]:
        """A column's categories are put in order of their Newton steps, and cut where best."""
        if all(run.ordered for run in self.engine.runs):
            return
        gradient, curvature = gains.net_of_total(proposals.sums, proposals.totals)
        order = np.argsort(-abs(gradient) / (curvature + 1), kind="stable")
        columns = (order, proposals.parent[order], proposals.item[order], gradient[order] > 0)
        groups: dict[tuple[int, int, bool], list[int]] = {}
        for at, parent, item, rises in zip(*(column.tolist() for column in columns), strict=True):
            if (run := self.engine.run_of(item)) and not run.ordered and item < run.known_stop:
                groups.setdefault((parent, run.start, rises), []).append(at)
        if not (groups := {key: places for key, places in groups.items() if len(places) > 1}):
            return
        # All the groups lie end to end, so that one pass scores every cut.
        members, lengths = np.concatenate(list(groups.values())), list(map(len, groups.values()))
        first = np.repeat(np.cumsum(lengths) - lengths, lengths)
        running = np.cumulative_sum(np.array(proposals.sums)[:, members], axis=1, include_initial=True)
        running, size = running[:, 1:] - running[:, first], np.arange(len(members)) - first + 1
        totals = Sums(*np.array(proposals.totals)[:, members])
        worth = gains.split_gain(host_ln, problem.prior, Sums(*running), totals)
        worth -= np.repeat([self._chance_of(self.engine.run_of(key[1])) for key in groups], lengths) * problem.chance_unit * size + penalty * problem.cost(size)
        start, items = 0, proposals.item[members].tolist()
        for (parent, column, _), length in zip(groups, lengths, strict=True):
            last, run = start + 1 + int(worth[start + 1 : start + length].argmax()), self.engine.run_of(column)
            assert run
            condition = among(run, items[start : last + 1], self.language.negation)
            yield _CategorySet(condition, parent, running[:, last])
            start += length
