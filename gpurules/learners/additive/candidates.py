"""A round's candidates: single conditions, and rules with one condition more or fewer."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

import numpy as np

from gpurules.backends.arrays.logarithm import ln
from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.handles.additive import Masks
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import EvenSplits, Propose, ScreenPairs, Weigh
from gpurules.learners.additive.extensions import Extender, Extension, Parent
from gpurules.learners.additive.model import Fit, Model, Rule, Rules
from gpurules.learners.additive.problem import Problem
from gpurules.learners.additive.tuning import TUNING
from gpurules.learners.conjunctions import column_of, opposite, without_implied_terms
from gpurules.learners.search import Search, without_each
from gpurules.learners.theory import Conjunction

MOST_CATEGORIES_LISTED = 256
SCREENED_CELLS, PAIRS_LISTED = 2**32, 8
"""The screen keeps outputs x rows x conditions squared within this."""

_Form = tuple[int, int, frozenset[Hashable]]


class Proposer:
    """It finds the candidates of each round, and remembers where it has looked."""

    def __init__(self, problem: Problem) -> None:
        self.effort = 1.0
        """The next round extends this share of the usual number of parents."""
        self.hints: list[Parent] = []
        """It extends these too."""
        self._runners_up: list[Parent] = []
        """The best lone conditions of the last round. One more condition may make them enter."""
        self._extender, self._n_rounds = Extender(problem), 0
        self._splits: list[ItemCondition] | None = None
        """The conditions that the screen pairs. They do not depend on the model."""
        self._last_tried: dict[Hashable, int] = {}
        categories = (run.known_stop - run.start for run in problem.engine.runs if not run.ordered)
        self._n_categories = min(max(categories, default=0), MOST_CATEGORIES_LISTED)

    def propose(
        self, problem: Problem, fit: Fit, n_wanted: int, penalty: float, price: float
    ) -> Search[Model]:
        """The model with candidates of weight 0, of which about ``n_wanted`` are lone conditions.

        An exception that pays its price begins with its parent's weight, and the parent with none.
        """
        n_parents = math.ceil(TUNING.parents * self.effort * math.sqrt(problem.n_outputs))
        useful, rules = _most_useful(problem, fit, 4 * n_parents), fit.model.rules
        roots = [Parent(output) for output in range(problem.n_outputs)]
        parents, language = self._next_parents(problem, useful, n_parents), problem.language
        # The model's rules are listed too, and some outputs need more than their share. On a table
        # a rule overlaps so many others that it may gain far more than it seems to.
        size = math.ceil((n_wanted + len(rules)) / problem.n_outputs) + self._n_categories
        least = penalty / 2 * (1 - problem.trust)
        requests = [best_conditions(problem, fit, roots, size, least, language.against)]
        if parents:
            size = TUNING.extensions_a_parent + self._n_categories // 2
            against = language.against or language.negation
            requests.append(best_conditions(problem, fit, parents, size, 0.0, against))
        replies = yield requests

        novelty, extensions = _Novelty(problem, fit.model), list[Extension]()
        limits = (n_wanted, max(math.ceil(n_wanted * self.effort), len(parents)))
        for group, proposals, limit in zip((roots, parents), replies, limits, strict=False):
            ranked = self._extender.best_first(problem, fit, group, proposals, penalty)
            extensions += islice((e for e in ranked if novelty.admits(e.rule)), limit)
        found = [extension.rule for extension in extensions]
        self._runners_up = [
            Parent(r.output, r.conditions, r.block_key) for r in found[: n_parents // 3]
        ]
        for parent in useful:
            for conditions in without_each(parent.conditions):
                if parent.rule and _is_narrow(problem, conditions):
                    shorter = self._extender.shortened(parent.rule, conditions)
                    found += [shorter] * novelty.admits(shorter)

        # All the masks are asked for at once, since marking may take a pass over the rows.
        covers = {rule.identity: problem.engine.cover(rule.conditions) for rule in found}
        # The backend has seen to `min_rows` for a lone condition, unless values can be missing.
        fewest = 1 if any(run.has_missing for run in problem.engine.runs) else 2
        refused = yield from too_few_rows(problem, [rule for rule in found if rule.size >= fewest])
        found = [rule for rule in found if rule.identity not in refused]
        heirs = _heirs(problem, (e for e in extensions if e.rule.identity not in refused), price)
        inherited = {heir.rule.identity: heir.parent.weight for heir in heirs.values()}
        weights = fit.model.weights * [rule.identity not in heirs for rule in rules.records]
        candidates = Rules.of(found, (covers[rule.identity] for rule in found))
        more_weights = np.array([inherited.get(rule.identity, 0.0) for rule in found])
        return fit.model._replace(weights=weights).joined(candidates, more_weights)

    def learn_from(self, problem: Problem, before: Model, after: Model) -> None:
        """On text, extensions take most of a round's time. They get less where few enter."""
        old = {rule.identity for rule in before.rules.records}
        added = [len(r.conditions) > 1 for r in after.rules.records if r.identity not in old]
        share = sum(added) / max(len(added), 1)
        self.effort = min(max(4 * share, self.effort / 2, 1 / 8, problem.trust), 1.0)

    def screen_pairs(self, problem: Problem, fit: Fit) -> Search[None]:
        """Take hints from the pairs of conditions that interact, though neither gains alone."""
        engine, n_cells = problem.engine, problem.n_outputs * max(problem.weights.max(), 4096)
        size = max(int(math.sqrt(SCREENED_CELLS / n_cells)), 32)
        if self._splits is None:
            (self._splits,) = yield [EvenSplits(problem.rows.sets[0], size)]
        if len(splits := self._splits) < 2 or problem.language.max_conditions == 1:
            return
        masks = Masks(map(engine.where, splits))
        (pairs,) = yield [ScreenPairs(fit.model.on(problem), masks, PAIRS_LISTED)]
        chance = problem.affordable(ln(len(splits) ** 2 * problem.n_outputs))
        best = np.argsort(-pairs.gain, kind="stable")[: 4 * PAIRS_LISTED]
        for at in best[pairs.gain[best] > chance].tolist():
            split = splits[pairs.first[at]]
            for side in filter(None, [split, opposite(engine, split, problem.language.negation)]):
                self.hints.append(Parent(int(pairs.output[at]), (side,), block_key=0.5))

    def _next_parents(self, problem: Problem, useful: list[Parent], limit: int) -> list[Parent]:
        """The hints, and those of the useful rules and their relatives that have waited longest."""
        found, longest = list[Parent](), problem.language.max_conditions or math.inf
        for parent in useful:
            # A rule's relatives are itself less a condition, or the other side of its column.
            forms, (first, *others) = without_each(parent.conditions), parent.conditions
            if not others and (other := opposite(problem.engine, first, problem.language.negation)):
                forms = [(other,)]
            forms = [form for form in forms if _is_narrow(problem, form)]
            found += [parent, *(Parent(parent.output, form, parent.block_key) for form in forms)]
        # Of parents with the same conditions, the one that is in the model is kept.
        distinct = {parent.key[:2]: parent for parent in (*found, *self._runners_up, *useful)}
        short = (parent for parent in distinct.values() if len(parent.conditions) < longest)
        due = sorted(short, key=lambda parent: self._last_tried.get(parent.key, 0))[:limit]
        hints, self.hints, self._n_rounds = self.hints, [], self._n_rounds + 1
        self._last_tried.update((parent.key, self._n_rounds) for parent in due)
        return hints + due


def best_conditions(
    problem: Problem, fit: Fit, parents: Sequence[Parent], size: int, least: float, against: bool
) -> Propose:
    """A request for each parent's best conditions. See `BestGains`."""
    covers = [(parent.output, problem.engine.cover(parent.conditions)) for parent in parents]
    settings = (min(size, 2 * problem.engine.n_items), least, against, problem.prior)
    return Propose(fit.model.on(problem), covers, *settings, problem.language.min_rows)


def too_few_rows(problem: Problem, rules: Sequence[Rule]) -> Search[set[Hashable]]:
    """The identities of the rules that cover, or leave out by one condition, under `min_rows`."""
    engine, covers, refused = problem.engine, list[Rows](), set[Hashable]()
    for rule in rules:
        counted, forms = problem.rows.sets[rule.output], without_each(rule.conditions)
        covers += [counted & engine.cover(conditions) for conditions in (rule.conditions, *forms)]
    weights = iter((yield [Weigh(covers, [engine.all_rows])])[0] if covers else ())
    for rule in rules:
        (covered,), *wider = islice(weights, 1 + len(rule.conditions))
        if min(covered, min(wider)[0] - covered) < problem.language.min_rows:
            refused.add(rule.identity)
    return refused


def _heirs(problem: Problem, found: Iterable[Extension], price: float) -> dict[Hashable, Extension]:
    """By the identity of a rule of the model: the exception that does best in its place."""
    heirs, profits = dict[Hashable, Extension](), dict[Hashable, float]()
    for extension in found:
        if extension.saving > 0 and (old := extension.parent.rule):
            new_cost, old_cost = problem.cost(np.array([extension.rule.size, old.size]))
            profit = extension.saving - price * (new_cost - old_cost)
            if profit > profits.get(old.identity, 0.0):
                heirs[old.identity], profits[old.identity] = extension, profit
    return heirs


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Parent]:
    weights, rules = fit.model.weights, fit.model.rules
    use = (weights * rules.sign) ** 2 * fit.derivatives.curvatures[problem.n_outputs :]
    use *= [bool(rule.conditions) for rule in rules.records]  # An old rule may have no items.
    order = np.argsort(-use, kind="stable")[: min(limit, np.count_nonzero(use))]
    lines = zip(rules.records[order], weights[order].tolist(), strict=True)
    return [Parent(r.output, r.conditions, r.block_key, r, weight) for r, weight in lines]


def _is_narrow(problem: Problem, conditions: Conjunction) -> bool:
    """Conditions that only lack terms hold for nearly all rows, and make no rule."""
    return any(not part.negated or column_of(problem.engine, part) for part in conditions)


class _Novelty:
    """The rules of the model and the candidates so far, which a further one must not repeat.

    A rule repeats another if the two pull the same way, and differ only in that one has a prefix
    of a term of the other. A reader would take them for one rule, and miss that their points add.
    """

    def __init__(self, problem: Problem, model: Model) -> None:
        self._problem, self._nesting = problem, problem.language.nesting
        self._identities = set[Hashable]()
        self._forms, self._wider_forms = set[_Form](), set[_Form]()
        for record, weight in zip(model.rules.records, model.weights.tolist(), strict=True):
            # A user's rule has no sign to keep, so its weight says which way it pulls.
            rule = record if record.sign else record._replace(sign=int(np.sign(weight)))
            self._add(rule, self._widened(rule))

    def admits(self, rule: Rule) -> bool:
        """Whether the rule is allowed and new. If so, it is known from now on."""
        problem, conditions = self._problem, rule.conditions
        if rule.identity in self._identities or rule.size > problem.limit.size:
            return False
        if problem.language.trend and not problem.keeps_trends(conditions, rule.sign):
            return False
        implies = self._nesting.implies
        if len(conditions) > 1 and without_implied_terms(conditions, implies) != conditions:
            return False
        wider = self._widened(rule)
        if _form(rule, conditions) in self._wider_forms or not self._forms.isdisjoint(wider):
            return False
        self._add(rule, wider)
        return True

    def _add(self, rule: Rule, wider: list[_Form]) -> None:
        self._identities.add(rule.identity)
        self._forms.add(_form(rule, rule.conditions))
        self._wider_forms.update(wider)

    def _widened(self, rule: Rule) -> list[_Form]:
        """The rule with each prefix of one of its terms in that term's place."""
        conditions = rule.conditions
        return [
            _form(rule, (*conditions[:at], old._replace(item=prefix), *conditions[at + 1 :]))
            for at, old in enumerate(conditions)
            if isinstance(old, ItemCondition)
            for prefix in self._nesting.prefixes(old.item)
        ]


def _form(rule: Rule, conditions: Conjunction) -> _Form:
    return rule.output, rule.sign, frozenset(conditions)
