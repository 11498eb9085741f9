"""A round's candidates: single conditions, and rules with one condition more or fewer.

A `Parent` is a list of conditions that is to be extended by one. The `Proposer` chooses the
parents, asks the backend for the best conditions to add to each, and keeps the rules that are new.
"""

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
SCREENED_CELLS = 2**32
"""The screen for pairs keeps outputs x rows x conditions squared within this."""
PAIRS_LISTED = 8

_Form = tuple[int, int, frozenset[Hashable]]
"""A rule's output, sign and conditions."""


class Proposer:
    """Finds the candidates of each round, and remembers where it has looked."""

    def __init__(self, problem: Problem) -> None:
        self.effort = 1.0
        """The next round extends this share of the usual number of parents."""
        self.hints: list[Parent] = []
        """Parents that `screen_pairs` has found, which the next round extends as well."""
        self._runners_up: list[Parent] = []
        """The best single conditions of the last round. One more may make them enter."""
        self._extender = Extender(problem)
        self._n_rounds = 0
        self._splits: list[ItemCondition] | None = None
        """The conditions that the screen pairs. They do not depend on the model."""
        self._last_tried: dict[Hashable, int] = {}
        """The round in which each parent was last extended."""
        categories = (run.known_stop - run.start for run in problem.engine.runs if not run.ordered)
        self._n_categories = min(max(categories, default=0), MOST_CATEGORIES_LISTED)

    def propose(
        self, problem: Problem, fit: Fit, n_wanted: int, penalty: float, exchange_penalty: float
    ) -> Search[Model]:
        """Add candidates of weight 0 to the model, about ``n_wanted`` of them single conditions.

        There is one case apart. An exception that is worth its cost takes over its parent's weight,
        which makes the parent the candidate. See `Extension`.
        """
        n_parents = math.ceil(TUNING.parents * self.effort * math.sqrt(problem.n_outputs))
        useful = _most_useful(problem, fit, 4 * n_parents)
        parents = self._next_parents(problem, useful, n_parents)
        novelty = _Novelty(problem, fit.model)
        extensions = yield from self._extensions(problem, fit, parents, n_wanted, penalty, novelty)
        found = [extension.rule for extension in extensions]
        self._runners_up = [
            Parent(rule.output, rule.conditions, rule.block_key) for rule in found[: n_parents // 3]
        ]
        # The most useful rules of the model are also tried with one condition fewer.
        for parent in useful:
            for conditions in without_each(parent.conditions):
                if parent.rule and _is_selective(problem, conditions):
                    shorter = self._extender.with_conditions(parent.rule, conditions)
                    if novelty.admits(shorter):
                        found.append(shorter)

        # All the masks are asked for at once, since making them may take a pass over the rows.
        covers = {rule.identity: problem.engine.cover(rule.conditions) for rule in found}
        # The backend has applied `min_rows` to a single condition, unless values can be missing.
        fewest = 1 if any(run.has_missing for run in problem.engine.runs) else 2
        refused = yield from too_few_rows(problem, [rule for rule in found if rule.size >= fewest])
        found = [rule for rule in found if rule.identity not in refused]
        extensions = [e for e in extensions if e.rule.identity not in refused]
        candidates = Rules.of(found, (covers[rule.identity] for rule in found))

        replacements = _replacements(problem, extensions, exchange_penalty)
        inherited = {e.rule.identity: e.parent.weight for e in replacements.values()}
        stays = [rule.identity not in replacements for rule in fit.model.rules.records]
        model = fit.model._replace(weights=fit.model.weights * stays)
        return model.joined(candidates, np.array([inherited.get(r.identity, 0.0) for r in found]))

    def _extensions(
        self,
        problem: Problem,
        fit: Fit,
        parents: Sequence[Parent],
        n_wanted: int,
        penalty: float,
        novelty: "_Novelty",
    ) -> Search[list[Extension]]:
        """Find the best new single conditions, followed by the best extensions of the parents."""
        language = problem.language
        roots = [Parent(output) for output in range(problem.n_outputs)]
        # The list must be longer than is wanted, since it will include rules of the model.
        size = math.ceil((n_wanted + len(fit.model.rules)) / problem.n_outputs) + self._n_categories
        # On a table, a rule overlaps so many others that it may gain far more than it seems to.
        least_gain = penalty / 2 * (1 - problem.narrowness)
        requests = [best_conditions(problem, fit, roots, size, least_gain, language.may_lower)]
        if parents:
            size = TUNING.extensions_a_parent + self._n_categories // 2
            # A condition that lowers the score is of use if it may be negated.
            may_lower = language.may_lower or language.negation
            requests.append(best_conditions(problem, fit, parents, size, 0.0, may_lower))
        replies = yield requests

        extensions: list[Extension] = []
        limits = (n_wanted, max(math.ceil(n_wanted * self.effort), len(parents)))
        for group, proposals, limit in zip((roots, parents), replies, limits, strict=False):
            ranked = self._extender.best_first(problem, fit, group, proposals, penalty)
            extensions += islice((e for e in ranked if novelty.admits(e.rule)), limit)
        return extensions

    def adjust_effort(self, problem: Problem, before: Model, after: Model) -> None:
        """Extend fewer parents if few extensions entered. On text, they take most of the time."""
        old = {rule.identity for rule in before.rules.records}
        added = [len(r.conditions) > 1 for r in after.rules.records if r.identity not in old]
        share = sum(added) / max(len(added), 1)
        self.effort = min(max(4 * share, self.effort / 2, 1 / 8, problem.narrowness), 1.0)

    def screen_pairs(self, problem: Problem, fit: Fit) -> Search[None]:
        """Find `hints` in the pairs of conditions that gain together though neither does alone.

        An exclusive or is such a pair. No greedy step would find it.
        """
        engine, n_cells = problem.engine, problem.n_outputs * max(problem.weights.max(), 4096)
        size = max(int(math.sqrt(SCREENED_CELLS / n_cells)), 32)
        if self._splits is None:
            (self._splits,) = yield [EvenSplits(problem.rows.sets[0], size)]
        if len(splits := self._splits) < 2 or problem.language.max_conditions == 1:
            return
        masks = Masks(map(engine.where, splits))
        (pairs,) = yield [ScreenPairs(fit.model.as_additive(problem), masks, PAIRS_LISTED)]
        chance_gain = problem.affordable(ln(len(splits) ** 2 * problem.n_outputs))
        best = np.argsort(-pairs.gain, kind="stable")[: 4 * PAIRS_LISTED]
        for at in best[pairs.gain[best] > chance_gain].tolist():
            split = splits[pairs.first[at]]
            for side in filter(None, [split, opposite(engine, split, problem.language.negation)]):
                self.hints.append(Parent(int(pairs.output[at]), (side,), block_key=0.5))

    def _next_parents(self, problem: Problem, useful: list[Parent], limit: int) -> list[Parent]:
        """Choose the parents of a round: the hints, and those that have waited longest.

        They are chosen among the useful rules, their relatives, and the last round's runners-up.
        """
        found: list[Parent] = []
        longest = problem.language.max_conditions or math.inf
        for parent in useful:
            # A rule's relatives have one condition fewer. That of a single condition is its
            # opposite.
            forms = without_each(parent.conditions)
            first, *others = parent.conditions
            if not others and (other := opposite(problem.engine, first, problem.language.negation)):
                forms = [(other,)]
            forms = [form for form in forms if _is_selective(problem, form)]
            found += [parent, *(Parent(parent.output, form, parent.block_key) for form in forms)]
        # Of parents with the same conditions, the one that is in the model is kept.
        distinct = {parent.key[:2]: parent for parent in (*found, *self._runners_up, *useful)}
        short = (parent for parent in distinct.values() if len(parent.conditions) < longest)
        due = sorted(short, key=lambda parent: self._last_tried.get(parent.key, 0))[:limit]
        hints, self.hints = self.hints, []
        self._n_rounds += 1
        self._last_tried.update((parent.key, self._n_rounds) for parent in due)
        return hints + due


def best_conditions(
    problem: Problem, fit: Fit, parents: Sequence[Parent], size: int, least: float, may_lower: bool
) -> Propose:
    """Make a request for each parent's ``size`` best conditions. See `BestGains`."""
    covers = [(parent.output, problem.engine.cover(parent.conditions)) for parent in parents]
    settings = (min(size, 2 * problem.engine.n_items), least, may_lower, problem.prior)
    return Propose(fit.model.as_additive(problem), covers, *settings, problem.language.min_rows)


def too_few_rows(problem: Problem, rules: Sequence[Rule]) -> Search[set[Hashable]]:
    """Find the rules that cover, or leave out by one condition, fewer rows than `min_rows`.

    Returns their identities.
    """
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


def _replacements(
    problem: Problem, found: Iterable[Extension], penalty: float
) -> dict[Hashable, Extension]:
    """Map the identity of a rule of the model to the exception that does best in its place."""
    replacements, profits = dict[Hashable, Extension](), dict[Hashable, float]()
    for extension in found:
        if extension.saving > 0 and (old := extension.parent.rule):
            new_cost, old_cost = problem.cost(np.array([extension.rule.size, old.size]))
            profit = extension.saving - penalty * (new_cost - old_cost)
            if profit > profits.get(old.identity, 0.0):
                replacements[old.identity], profits[old.identity] = extension, profit
    return replacements


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Parent]:
    """Return as parents the rules that would lose most if dropped alone, the best first."""
    weights, rules = fit.model.weights, fit.model.rules
    use = (weights * rules.sign) ** 2 * fit.derivatives.curvatures[problem.n_outputs :]
    use *= [bool(rule.conditions) for rule in rules.records]  # An old rule may have no items.
    order = np.argsort(-use, kind="stable")[: min(limit, np.count_nonzero(use))]
    lines = zip(rules.records[order], weights[order].tolist(), strict=True)
    return [Parent(r.output, r.conditions, r.block_key, r, weight) for r, weight in lines]


def _is_selective(problem: Problem, conditions: Conjunction) -> bool:
    """Whether the conditions can make a rule. Negated terms alone hold for nearly all rows."""
    return any(not part.negated or column_of(problem.engine, part) for part in conditions)


class _Novelty:
    """The rules of the model and the candidates so far, which a further one must not repeat.

    A rule also repeats another if their weights have the same sign, and they differ only in that
    one has a prefix of a term of the other. A reader would take them for one rule, and miss that
    their points add up.
    """

    def __init__(self, problem: Problem, model: Model) -> None:
        self._problem, self._nesting = problem, problem.language.nesting
        self._identities = set[Hashable]()
        self._forms, self._wider_forms = set[_Form](), set[_Form]()
        for record, weight in zip(model.rules.records, model.weights.tolist(), strict=True):
            # A user's rule has a sign of 0, so the sign of its weight is used.
            rule = record if record.sign else record._replace(sign=int(np.sign(weight)))
            self._add(rule, self._widened(rule))

    def admits(self, rule: Rule) -> bool:
        """Whether the rule is allowed and new. If so, it is recorded."""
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
        """Return the rule with each prefix of one of its terms in that term's place."""
        conditions = rule.conditions
        return [
            _form(rule, (*conditions[:at], old._replace(item=prefix), *conditions[at + 1 :]))
            for at, old in enumerate(conditions)
            if isinstance(old, ItemCondition)
            for prefix in self._nesting.prefixes(old.item)
        ]


def _form(rule: Rule, conditions: Conjunction) -> _Form:
    return rule.output, rule.sign, frozenset(conditions)
