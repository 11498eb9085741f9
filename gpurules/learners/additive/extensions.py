"""Turns the backend's best conditions for each parent into rules, and ranks them."""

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
    """A parent with one more condition.

    It is an *exception* if that condition removes rows that nearly all contradict the parent, and
    more of them than chance can explain, as in ``bike AND NOT honda``. An exception has no further
    chance gain, and may replace its parent at once.
    """

    parent: Parent
    rule: Rule
    saving: float
    """The loss that an exception would save in its parent's place. Any other extension has 0."""


class _CategorySet(NamedTuple):
    condition: ItemCondition | ItemSet
    parent: int
    sums: HostArray


class _Options(NamedTuple):
    """The conditions that could be added to the parents, as arrays with an element for each."""

    source: HostArray
    """Its place among the backend's proposals, which are followed by the sets of categories."""
    is_opposite: HostArray
    """Whether it is the opposite of that proposal or set."""
    parent: HostArray
    item: HostArray
    size: HostArray
    sums: HostArray
    """``[4, options]``: the `Sums` of the rows that the parent has with the condition."""
    parent_sums: HostArray


class Extender:
    """Makes `Rule` records, with their ridges, chance gains and identities."""

    def __init__(self, problem: Problem) -> None:
        engine, language = problem.engine, problem.language
        self.engine, self.language = engine, language
        self._conjunction_cost = problem.conjunction_cost
        self._has_mirror = np.zeros(max((run.stop for run in engine.runs), default=0) + 1, bool)
        """Whether an item's opposite is a single condition too. ``NOT term`` alone is none."""
        self._is_one_sided = np.zeros_like(self._has_mirror)
        """Whether the backend has already taken the better side of a threshold."""
        for run in engine.runs:
            known, has_two_values = slice(run.start, run.known_stop), run.stop - run.start == 2
            self._has_mirror[known] = run.ordered or (has_two_values and not run.has_missing)
            self._is_one_sided[known] = run.ordered and run.has_missing and language.may_lower
        self._chance_gain_in = {run: _chance_gain_in(run) for run in engine.runs}

    def best_first(
        self,
        problem: Problem,
        fit: Fit,
        parents: Sequence[Parent],
        proposals: Proposals,
        penalty: float,
    ) -> Iterator[Extension]:
        """Yield each parent with each condition that was proposed for it, and with its opposite.

        They are ranked as arrays, and only those that are asked for become rules. The order is by a
        first estimate of merit, which ignores how they overlap other rules.
        """
        sets = list(self._category_sets(problem, proposals, penalty))
        options = self._options(parents, proposals, sets)
        facts = [(len(p.conditions), size_of(p.conditions), p.weight, p.block_key) for p in parents]
        parent_length, parent_size, parent_weight, parent_key = np.array(facts).T[:, options.parent]
        output = np.array([p.output for p in parents])[options.parent]
        by_output = (*fit.derivatives[1:3], problem.positives, problem.weights)
        cover, total = Sums(*options.sums), Sums(*(column[output] for column in by_output))

        # A parent in the model is paid for already, and its weight can move as an intercept can.
        # Its extension is therefore judged against the parent's rows, and not against all rows.
        is_new = parent_weight == 0
        background = Sums(*np.where(is_new, total, options.parent_sums))
        gradient, curvature = gains.net_of_total(cover, background)
        sign = np.where(gradient < 0, -1, 1)
        ridge = problem.ridges(cover, total, gradient, curvature)
        gain = gains.gain(gradient, np.maximum(curvature, 0) + ridge)

        saving = _exception_saving(problem, Sums(*options.parent_sums), cover, parent_weight)
        saving = saving * (sign * parent_weight > 0)
        n_charged = np.where(is_new, parent_length, saving <= 0)
        chance_gain = problem.conjunction_cost * problem.chance_unit * n_charged
        merit = (gain - chance_gain) / problem.cost(parent_size * is_new + options.size)
        merit = np.where(saving > 0, np.maximum(merit, saving), merit)

        # A single condition and its opposite say the same, so they rank together. Two classes read
        # best with the rarer of them first, and more classes with the one that speaks for a class.
        better_side = np.full(len(merit), -np.inf)
        np.maximum.at(better_side, options.source, merit)
        merit = np.where(parent_length, merit, better_side[options.source])
        is_second = cover.weight * 2 > total.weight if problem.n_outputs == 1 else sign < 0
        order = np.lexsort((is_second, options.source, -merit))
        # Where the data cannot tell a prefix from a term that starts with it, the term is safer.
        groups = 4 * options.parent + 2 * options.is_opposite + (sign > 0)
        best_term = self.language.nesting.best_within(groups, options.item, gain)
        is_offered = (gain > best_term + TUNING.prefix_margin) & (
            self.language.may_lower | (sign > 0)
        )
        order = order[is_offered[order]]

        # An extension shares its parent's block key. That of a single condition is its share of the
        # rows, since terms that overlap much, such as a word and its prefix, are about as common.
        share = np.minimum(cover.weight, total.weight - cover.weight) / total.weight
        block_key = np.where(parent_length, parent_key, share)
        fields = (output, sign, ridge / problem.ridge_scale, block_key)
        columns = (options.parent, options.source, options.is_opposite, saving, *fields)
        lines = zip(*(column[order].tolist() for column in columns), strict=True)
        codes, negation = (2 * proposals.item + proposals.negated).tolist(), self.language.negation
        for at, source, is_opposite, its_saving, *its_fields in lines:
            is_set = source >= len(codes)
            new = sets[source - len(codes)][0] if is_set else ItemCondition.from_code(codes[source])
            if added := opposite(self.engine, new, negation) if is_opposite else new:
                parent = parents[at]
                conditions = conjoined(self.engine, parent.conditions, added, negation)
                rule = self._rule(its_fields, conditions, parent.rule)
                if parent.rule and its_saving > 0:  # An exception adds no chance gain.
                    rule = rule._replace(chance_gain=min(rule.chance_gain, parent.rule.chance_gain))
                yield Extension(parent, rule, its_saving)

    def _options(
        self, parents: Sequence[Parent], proposals: Proposals, sets: Sequence[_CategorySet]
    ) -> _Options:
        """List the proposals and the sets, and then the opposites of those that have one."""
        n_proposals = len(proposals.item)
        parent = np.append(proposals.parent, [found.parent for found in sets]).astype(np.int64)
        item = np.append(proposals.item, np.zeros(len(sets), np.int64))
        size = np.append(np.ones(n_proposals), [size_of((found.condition,)) for found in sets])
        sums = np.column_stack([np.array(proposals.sums), *(found.sums for found in sets)])
        by_parent = np.zeros((4, len(parents)))
        by_parent[:, proposals.parent] = proposals.totals

        has_opposite = np.array([bool(p.conditions) for p in parents])[parent]
        has_opposite[:n_proposals] |= self._has_mirror.take(proposals.item, mode="clip")
        has_opposite[:n_proposals] &= ~self._is_one_sided.take(proposals.item, mode="clip")
        source = np.append(np.arange(len(parent)), np.flatnonzero(has_opposite))
        is_opposite = np.arange(len(source)) >= len(parent)
        parent, sums = parent[source], sums[:, source]
        parent_sums = by_parent[:, parent]
        sums = np.where(is_opposite, parent_sums - sums, sums)
        return _Options(source, is_opposite, parent, item[source], size[source], sums, parent_sums)

    def with_conditions(self, rule: Rule, conditions: Conjunction) -> Rule:
        """Give a rule other conditions. Its chance gain may fall with them, but not rise."""
        shorter = self._rule(rule[:4], conditions, None)
        return shorter._replace(chance_gain=min(shorter.chance_gain, rule.chance_gain))

    def _rule(self, fields: Sequence[Any], conditions: Conjunction, parent: Rule | None) -> Rule:
        """Complete a rule from its first four fields and its conditions."""
        output, sign, ridge, block_key = fields
        size = 0
        chance_gain = self._conjunction_cost * (len(conditions) - 1)
        for condition in conditions:
            items = items_of(condition)
            size += len(items)
            if run := self.engine.runs and column_of(self.engine, condition):
                chance_gain += self._chance_gain_in[run] * len(items)
        # A single condition means the same as its opposite, and so do a column's only two values.
        meaning: Hashable = (run.start,) if run and run.known_stop - run.start == 2 else items
        identity = (output, meaning if len(conditions) == 1 else frozenset(conditions))
        return Rule(output, sign, ridge, block_key, size, chance_gain, conditions, identity, parent)

    def _category_sets(
        self, problem: Problem, proposals: Proposals, penalty: float
    ) -> Iterator[_CategorySet]:
        """Make sets of the proposed categories that share a parent, a column and a sign.

        The categories are sorted by the size of their Newton steps, and cut where that pays best.
        """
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
        members = np.concatenate(list(groups.values()))
        lengths = list(map(len, groups.values()))
        starts = np.cumsum(lengths) - lengths
        first = starts.repeat(lengths)
        size = np.arange(len(members)) - first + 1
        sums = np.array(proposals.sums)[:, members]
        running = sums.cumsum(axis=1)
        running = running - (running - sums)[:, first]
        chance_gain = np.repeat([self._chance_gain_in[run] for _, run, _ in groups], lengths) * size
        totals = Sums(*np.array(proposals.totals)[:, members])
        gain = gains.split_gain(host_ln, problem.prior, Sums(*running), totals)
        profit = gain - problem.prices(size, chance_gain, penalty)
        items = proposals.item[members]
        for (parent, run, _), start, length in zip(groups, starts.tolist(), lengths, strict=True):
            last = start + 1 + int(profit[start + 1 : start + length].argmax())
            condition = among(run, items[start : last + 1].tolist(), self.language.negation)
            yield _CategorySet(condition, parent, running[:, last])


def _chance_gain_in(run: Run) -> float:
    """Return the chance gain of picking the best threshold or category of a column."""
    n_values = run.known_stop - run.start
    if run.ordered:
        return TUNING.threshold_cost * ln(max(n_values - 1, 1)) / ln(255)
    return TUNING.category_cost * min(max(n_values - 2, 0) / 64, 1)


def _exception_saving(problem: Problem, parent: Sums, kept: Sums, weight: HostArray) -> HostArray:
    """Estimate the loss saved if the rows that an exception removes lose the parent's weight.

    ``kept`` is the rows that the extension keeps. The result is 0 if it is not an exception.
    """
    in_parent, in_kept = (
        np.where(weight > 0, sums.positives, sums.weight - sums.positives)
        for sums in (parent, kept)
    )
    # These removed rows agree with the parent, so they speak against an exception.
    agreeing = in_parent - in_kept
    surprise = (parent.weight - kept.weight - agreeing) * in_parent / parent.weight
    is_exception = surprise > problem.full_naming_cost * (1 + agreeing / TUNING.agreeing_rows)
    return np.asarray(is_exception * (kept.gradient - parent.gradient) * weight / (1 + abs(weight)))
