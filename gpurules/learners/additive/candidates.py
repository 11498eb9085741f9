"""A round's candidates: single conditions, and rules with one condition more or fewer."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from gpurules.backends.matrix import ItemCondition
from gpurules.backends.requests import Propose, Weigh
from gpurules.backends.rows import Rows
from gpurules.learners.additive.extensions import Extender, Extension, Parent
from gpurules.learners.additive.model import Fit, Rule, Rules
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import column_of, items_of, opposite
from gpurules.learners.counting import without_each
from gpurules.learners.search import Search

MOST_CATEGORIES_LISTED = 256


class Proposer:
    """It remembers, from round to round, where extensions were worth looking for."""

    def __init__(self, problem: Problem) -> None:
        self.extender, self.effort = Extender(problem), 1.0
        self._promise: dict[Hashable, float] = {}
        """The merit of each parent's best extension, when the parent was last tried."""
        categories = (run.known_stop - run.start for run in problem.engine.runs if not run.ordered)
        self._n_categories = min(max(categories, default=0), MOST_CATEGORIES_LISTED)

    def learn_from(self, problem: Problem, added: Sequence[Rule]) -> None:
        """Extensions take most of a round's time, so they get less where few of them enter."""
        share = sum(len(rule.conditions) > 1 for rule in added) / max(len(added), 1)
        self.effort = min(max(4 * share, self.effort / 2, TUNING.least_effort, problem.trust), 1.0)

    def candidates(
        self, problem: Problem, fit: Fit, n_places: int, penalty: float, price: float, hints: Sequence[Parent]
    ) -> Search[Rules]:
        """Enough rules to fill so many places from. ``hints`` are extended in any case."""
        model, n_outputs, engine = fit.model.on(problem), problem.n_outputs, problem.engine
        derivatives = (fit.derivatives.gradients, fit.derivatives.curvatures)
        totals = np.array([*(d[:n_outputs] for d in derivatives), problem.positives, problem.weights])
        n_wanted, effort = TUNING.candidates_a_place * n_places, self.effort * math.sqrt(n_outputs)
        seen = {rule.identity for rule in fit.model.rules.records}
        against, negation = problem.language.against, problem.language.negation

        def request(parents: Sequence[Parent], size: int, least: float, against: bool) -> Propose:
            covers = [(parent.output, engine.cover(parent.conditions)) for parent in parents]
            return Propose(model, covers, min(size, 2 * engine.n_items), least, against, problem.prior, problem.language.min_rows)

        def extend(parents: Sequence[Parent]) -> list[Propose]:
            size = TUNING.extensions_a_parent + self._n_categories // 2
            return [request(parents, size, 0.0, against or negation)] if parents else []

        def unseen(extensions: Iterable[Extension], limit: int) -> list[Extension]:
            return list(islice(_unseen(problem, extensions, seen), limit))

        roots = [Parent(output) for output in range(n_outputs)]
        n_parents = math.ceil(TUNING.parents * effort)
        parents = [*hints, *self._most_promising(problem, _parents(problem, fit, 4 * n_parents), n_parents)]
        # The model's rules are listed too, and some outputs need more than their share.
        size = math.ceil((n_wanted + len(fit.model.rules)) / n_outputs) + self._n_categories
        least = penalty / 2 * (1 - problem.trust)
        reply, *replies = yield [request(roots, size, least, against), *extend(parents)]
        singles = unseen(self.extender.best_first(problem, roots, reply, totals, penalty), n_wanted)
        n_longer = max(math.ceil(n_wanted * self.effort), int(len(parents) * TUNING.x3))
        longer, newest, best = list[Extension](), singles, {}
        for depth in range(TUNING.beam_depth + 1):
            if depth:
                width = math.ceil(TUNING.beam_width * effort)
                rules = (found.rule for found in sorted(newest, key=_by_merit))
                beam = (Parent(rule.output, rule.conditions, rule.block_key, False, rule.replaces) for rule in rules)
                untried = (parent for parent in beam if _key(parent) not in self._promise)
                parents, newest = self._most_promising(problem, islice(untried, 4 * width), width), []
                replies = yield extend(parents)
            if parents:
                extensions = self.extender.best_first(problem, parents, replies[0], totals, penalty)
                found = unseen(extensions, n_longer)
                self._promise.update(dict.fromkeys(map(_key, parents), -math.inf))
                self._promise.update({_key(parents[e.parent]): e.merit for e in reversed(found)})
                if TUNING.lru:
                    self.clock = getattr(self, "clock", 0) - 1
                    self._promise.update(dict.fromkeys(map(_key, parents), self.clock))
                longer, newest = longer + found, newest + found
                for e in found:
                    if e.profit > 0:
                        old = fit.model.rules.records[place := parents[e.parent].place]
                        costs = problem.cost(np.array([old.size, e.rule.size]))
                        profit = e.profit - (e.rule.chance - old.chance) * problem.chance_unit - price * (costs[1] - costs[0])
                        profit -= (e.rule.ridge - old.ridge) * problem.stiffness * parents[e.parent].weight ** 2 / 2
                        if profit > best.get(place, (0, None))[0]:
                            best[place] = (profit, e.rule)
        chosen = [found.rule for found in singles + sorted(longer, key=_by_merit)[:n_longer]]
        for rule in _most_useful(problem, fit, 4 * n_parents):
            for conditions in without_each(rule.conditions) if len(rule.conditions) > 1 else ():
                shorter = self.extender.rule(conditions, *rule[:4], 0)
                if shorter.identity not in seen and _is_narrow(engine, conditions) and TUNING.x4:
                    seen.add(shorter.identity)
                    chosen.append(shorter)
        successors = {rule.identity: place for place, (_, rule) in best.items()}
        chosen = [rule for _, rule in best.values()] + [r for r in chosen if r.identity not in successors and r.size <= problem.limit.size]
        rules = Rules.of(chosen, [engine.cover(rule.conditions) for rule in chosen])
        rules = rules.only((yield from have_enough_rows(problem, rules)))
        places = np.array([successors.get(rule.identity, -1) for rule in rules.records], int)
        weights = np.append(fit.model.weights, 0.0)[places]
        stays = np.ones(len(fit.model.rules) + 1, bool)
        stays[places] = False
        return fit.model.only(stays[:-1]).joined(rules, weights)

    def _most_promising(self, problem: Problem, parents: Iterable[Parent], limit: int) -> list[Parent]:
        """Those that were never tried come first."""
        longest = problem.language.max_conditions or math.inf
        short = (parent for parent in parents if len(parent.conditions) < longest)
        return sorted(short, key=lambda parent: -self._promise.get(_key(parent), math.inf))[:limit]


def have_enough_rows(problem: Problem, rules: Rules) -> Search[np.ndarray]:
    """Whether each rule covers `min_rows`, and each of its conditions leaves out as many."""
    engine, covers, pairs = problem.engine, list[Rows](), []
    for at, (rule, rows) in enumerate(zip(rules.records, rules.masks.sets, strict=True)):
        if rule.size > 1 or engine.runs:
            whole = len(covers)
            covers += [rows, *map(engine.cover, without_each(rule.conditions))]
            pairs += [(at, whole, wider) for wider in range(whole + 1, len(covers))]
    is_enough = np.ones(len(rules), bool)
    if covers:
        (weights,) = yield [Weigh(covers, [problem.rows.sets[0]])]
        at, whole, wider = np.array(pairs).T
        weights = np.array(weights)[:, 0]
        least = np.minimum(weights[whole], weights[wider] - weights[whole])
        is_enough[at[least < problem.language.min_rows]] = False
    return is_enough


def _is_narrow(engine, conditions):
    return any(not c.negated or column_of(engine, c) for c in conditions)


def _key(parent: Parent) -> Hashable:
    return parent.output, frozenset(parent.conditions), parent.is_in_model


def _by_merit(extension: Extension) -> float:
    return -extension.merit


def _unseen(problem: Problem, extensions: Iterable[Extension], seen: set[Hashable]) -> Iterator[Extension]:
    for extension in extensions:
        if extension.rule.identity not in seen and _keeps_trends(problem, extension.rule):
            seen.add(extension.rule.identity)
            yield extension


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Rule]:
    weights = fit.model.weights * fit.model.rules.sign
    use = weights * weights * fit.derivatives.curvatures[problem.n_outputs :]
    order = np.argsort(-use, kind="stable")[:limit]
    return list(fit.model.rules.records[order[use[order] > 0]])


def _parents(problem: Problem, fit: Fit, n_rules: int) -> Iterable[Parent]:
    """The most useful rules, each also less a condition, or on the other side of its column."""
    engine, found = problem.engine, dict[Hashable, Parent]()
    place_of = {rule.identity: at for at, rule in enumerate(fit.model.rules.records)}
    for rule in _most_useful(problem, fit, n_rules):
        at = place_of[rule.identity]
        parent = Parent(rule.output, rule.conditions, rule.block_key, True, rule.size, at, fit.model.weights[at] * TUNING.x10)
        found[_key(parent)], relatives = parent, without_each(rule.conditions)
        other = opposite(engine, rule.conditions[-1], problem.language.negation)
        if other and column_of(engine, other) and (len(rule.conditions) == 1 or TUNING.x5 > 1):
            relatives.append((*rule.conditions[:-1], other))
        for conditions in (c for c in relatives if _is_narrow(engine, c)):
            parent = Parent(rule.output, conditions, rule.block_key)
            found.setdefault(_key(parent), parent)
    return found.values()


def _keeps_trends(problem: Problem, rule: Rule) -> bool:
    """A sum of rules is monotone in a column if each of them is."""
    if (trend := problem.language.trend) is None:
        return True
    for condition in rule.conditions:
        if isinstance(condition, ItemCondition):
            run = column_of(problem.engine, condition)
            holds_above = condition.negated == bool(run and run.ordered)
            if trend(items_of(condition)[0]) * rule.sign * (1 if holds_above else -1) < 0:
                return False
    return True
