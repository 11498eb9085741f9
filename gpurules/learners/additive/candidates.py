"""A round's candidates: single conditions, and rules with one condition more or fewer."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from gpurules.backends.additive import Masks
from gpurules.backends.logarithm import ln
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.requests import EvenSplits, Proposals, Propose, ScreenPairs, Weigh
from gpurules.backends.rows import Rows
from gpurules.learners.additive.extensions import Extender, Extension, Parent
from gpurules.learners.additive.model import Fit, Model, Rule, Rules
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import column_of, items_of, opposite
from gpurules.learners.counting import without_each
from gpurules.learners.search import Search
from gpurules.learners.theory import Conjunction

MOST_CATEGORIES_LISTED = 256
SCREENED_CELLS, MOST_SCREENED, PAIRS_LISTED = 2**32, 1024, 8
"""The screen takes as many conditions as keep outputs x rows x conditions squared within this."""


class Proposer:
    """It finds the candidates of each round, and remembers where it has looked."""

    def __init__(self, problem: Problem) -> None:
        self.effort = 1.0
        """The share of the usual number of parents that a round extends."""
        self.hints: list[Parent] = []
        """The next round extends these too."""
        self._runners_up: list[Parent] = []
        """The best lone conditions of the last round. One more condition may make them enter."""
        self._extender, self._n_steps = Extender(problem), 0
        self._last_tried: dict[Hashable, int] = {}
        categories = (run.known_stop - run.start for run in problem.engine.runs if not run.ordered)
        self._n_categories = min(max(categories, default=0), MOST_CATEGORIES_LISTED)

    def learn_from(self, problem: Problem, before: Model, after: Model) -> None:
        """On text, extensions take most of a round's time. They get less where few of them enter."""
        old = {rule.identity for rule in before.rules.records}
        added = [len(r.conditions) > 1 for r in after.rules.records if r.identity not in old]
        share = sum(added) / max(len(added), 1)
        self.effort = min(max(4 * share, self.effort / 2, 1 / 8, problem.trust), 1.0)

    def screen_pairs(self, problem: Problem, fit: Fit) -> Search[None]:
        """Take as hints the pairs of conditions that interact, though each may gain nothing alone."""
        engine, n_cells = problem.engine, problem.n_outputs * max(problem.weights.max(), 1)
        size = min(max(int(math.sqrt(SCREENED_CELLS / n_cells)), 32), MOST_SCREENED)
        (splits,) = yield [EvenSplits(problem.rows.sets[0], size)]
        if len(splits) < 2 or problem.language.max_conditions == 1:
            return
        masks = Masks(map(engine.where, splits))
        (pairs,) = yield [ScreenPairs(fit.model.on(problem), masks, PAIRS_LISTED)]
        chance = min(ln(len(splits) ** 2 * problem.n_outputs), problem.null_loss / 2)
        best = np.argsort(-pairs.gain, kind="stable")[: 4 * PAIRS_LISTED]
        for at in best[pairs.gain[best] > chance].tolist():
            split = splits[pairs.first[at]]
            for side in filter(None, [split, opposite(engine, split, problem.language.negation)]):
                self.hints.append(Parent(int(pairs.output[at]), (side,), block_key=0.5))

    def propose(
        self, problem: Problem, fit: Fit, n_places: int, penalty: float, price: float
    ) -> Search[Model]:
        """The model with enough candidates, of weight 0, to fill so many places from.

        An extension that is sure to do better than its parent has taken its place and its weight.
        """
        n_wanted, n_outputs = TUNING.candidates_a_place * n_places, problem.n_outputs
        effort = self.effort * math.sqrt(n_outputs)
        n_parents = math.ceil(TUNING.parents * effort)
        seen = {rule.identity for rule in fit.model.rules.records}

        def best(parents: Sequence[Parent], proposals: Proposals, limit: int) -> list[Extension]:
            found = self._extender.best_first(problem, fit, parents, proposals, penalty)
            return list(islice((e for e in found if _is_new(problem, e.rule, seen)), limit))

        useful = _most_useful(problem, fit, 4 * n_parents)
        roots = [Parent(output) for output in range(n_outputs)]
        parents = self.hints + self._due(problem, _relatives(problem, useful, self._runners_up), n_parents)
        self.hints, n_longer = [], max(math.ceil(n_wanted * self.effort), len(parents))
        # The model's rules are listed too, and some outputs need more than their share.
        size = math.ceil((n_wanted + len(fit.model.rules)) / n_outputs) + self._n_categories
        # On a table, a rule overlaps so many others that it may gain far more than it seems to.
        least = penalty / 2 * (1 - problem.trust)
        for_roots = best_conditions(problem, fit, roots, size, least, problem.language.against)
        proposals, *replies = yield [for_roots, *self._extend(problem, fit, parents)]
        singles = best(roots, proposals, n_wanted)
        longer = best(parents, replies[0], n_longer) if parents else []
        rules = (extension.rule for extension in singles[: math.ceil(TUNING.runners_up * effort)])
        self._runners_up = [Parent(rule.output, rule.conditions, rule.block_key) for rule in rules]
        shorter = (
            self._extender.rule((rule.output, rule.sign, rule.ridge, rule.block_key), rest, None, rule.chance)
            for rule in (parent.rule for parent in useful if parent.rule)
            for rest in without_each(rule.conditions)
            if _is_narrow(problem, rest)
        )
        found = [extension.rule for extension in singles + longer]
        found += [rule for rule in shorter if _is_new(problem, rule, seen)]
        # The backend has seen to `min_rows` for a lone condition, unless values can be missing.
        fewest = 1 if any(run.has_missing for run in problem.engine.runs) else 2
        refused = yield from too_few_rows(problem, [rule for rule in found if rule.size >= fewest])
        refused |= {rule.identity for rule in found if rule.size > problem.limit.size}
        heirs = _heirs(problem, (e for e in longer if e.rule.identity not in refused), price)
        found = [rule for rule in found if rule.identity not in refused]
        inherited = {heir.rule.identity: heir.parent.weight for heir in heirs.values()}
        stays = [rule.identity not in heirs for rule in fit.model.rules.records]
        candidates = Rules.of(found, (problem.engine.cover(rule.conditions) for rule in found))
        weights = np.array([inherited.get(rule.identity, 0.0) for rule in found])
        return fit.model._replace(weights=fit.model.weights * stays).joined(candidates, weights)

    def _due(self, problem: Problem, parents: Iterable[Parent], limit: int) -> list[Parent]:
        """The parents that have waited longest, of those that may have a further condition."""
        longest = problem.language.max_conditions or math.inf
        short = (parent for parent in parents if len(parent.conditions) < longest)
        due = sorted(short, key=lambda parent: self._last_tried.get(_key(parent), 0))[:limit]
        self._n_steps += 1
        self._last_tried.update(dict.fromkeys(map(_key, due), self._n_steps))
        return due

    def _extend(self, problem: Problem, fit: Fit, parents: Sequence[Parent]) -> list[Propose]:
        size = TUNING.extensions_a_parent + self._n_categories // 2
        against = problem.language.against or problem.language.negation
        return [best_conditions(problem, fit, parents, size, 0.0, against)] if parents else []


def best_conditions(
    problem: Problem, fit: Fit, parents: Sequence[Parent], size: int, least: float, against: bool
) -> Propose:
    """A request for each parent's best conditions. See `BestGains`."""
    covers = [(parent.output, problem.engine.cover(parent.conditions)) for parent in parents]
    settings = (min(size, 2 * problem.engine.n_items), least, against, problem.prior)
    return Propose(fit.model.on(problem), covers, *settings, problem.language.min_rows)


def too_few_rows(problem: Problem, rules: Sequence[Rule]) -> Search[set[Hashable]]:
    """The identities of the rules that cover, or leave out by one condition, under `min_rows`."""
    engine, covers = problem.engine, list[Rows]()
    for rule in rules:
        counted, forms = problem.rows.sets[rule.output], without_each(rule.conditions)
        covers += [counted & engine.cover(conditions) for conditions in (rule.conditions, *forms)]
    (weights,) = (yield [Weigh(covers, [engine.all_rows])]) if covers else [[]]
    lines, refused = iter(weights), set[Hashable]()
    for rule in rules:
        (covered,), *wider = islice(lines, 1 + len(rule.conditions))
        if min(covered, min(wider)[0] - covered) < problem.language.min_rows:
            refused.add(rule.identity)
    return refused


def _heirs(
    problem: Problem, longer: Iterable[Extension], price: float
) -> dict[Hashable, Extension]:
    """By the identity of a rule of the model: the extension that does best in its place."""
    heirs, profits = dict[Hashable, Extension](), dict[Hashable, float]()
    for extension in longer:
        if extension.saving > 0 and (old := extension.parent.rule):
            costs = problem.cost(np.array([extension.rule.size, old.size]))
            profit = extension.saving - price * (costs[0] - costs[1])
            if profit > profits.get(old.identity, 0.0):
                heirs[old.identity], profits[old.identity] = extension, profit
    return heirs


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Parent]:
    weights, rules = fit.model.weights, fit.model.rules
    use = (weights * rules.sign) ** 2 * fit.derivatives.curvatures[problem.n_outputs :]
    order = np.argsort(-use, kind="stable")[: min(limit, np.count_nonzero(use))]
    lines = zip(rules.records[order], weights[order].tolist(), strict=True)
    return [Parent(r.output, r.conditions, r.block_key, r, weight) for r, weight in lines]


def _relatives(problem: Problem, rules: list[Parent], others: list[Parent]) -> Iterable[Parent]:
    """The rules, each also less a condition or on the other side of its column, and the others."""
    found = list[Parent]()
    for rule in rules:
        forms = without_each(rule.conditions)
        if other := opposite(problem.engine, rule.conditions[0], problem.language.negation):
            forms = forms if len(forms) > 1 else [(other,)]
        forms = [conditions for conditions in forms if _is_narrow(problem, conditions)]
        found += [rule, *(Parent(rule.output, form, rule.block_key) for form in forms)]
    by_key = {_key(parent)[:2]: parent for parent in (*found, *others, *rules)}
    return by_key.values()


def _is_narrow(problem: Problem, conditions: Conjunction) -> bool:
    """Conditions that only lack terms hold for nearly all rows, and make no rule."""
    return any(not part.negated or column_of(problem.engine, part) for part in conditions)


def _is_new(problem: Problem, rule: Rule, seen: set[Hashable]) -> bool:
    """Whether the rule is allowed and not yet ``seen``. It is seen from now on."""
    if rule.identity in seen or not _keeps_trends(problem, rule):
        return False
    seen.add(rule.identity)
    return True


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


def _key(parent: Parent) -> tuple[Hashable, ...]:
    return parent.output, frozenset(parent.conditions), parent.rule is None


