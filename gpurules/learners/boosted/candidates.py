"""A round's candidates: single conditions, and rules of the model with one condition more."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from gpurules.backends.matrix import ItemCondition
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals, Propose
from gpurules.learners.boosted import constants
from gpurules.learners.boosted.conjunctions import column_of, items_of, opposite
from gpurules.learners.boosted.model import Fit, Key, Vote
from gpurules.learners.boosted.neighbours import counted, neighbours
from gpurules.learners.boosted.offers import Offer, Parent, offers
from gpurules.learners.boosted.problem import Problem
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conjunction

ANY_GAIN = -0.5
LEAST_EFFORT, FULL_EFFORT_FROM_ONE_IN = 1 / 8, 4


class Proposer:
    """Remembers, from round to round, where extensions were worth looking for."""

    def __init__(self) -> None:
        self.promise: dict[Key, float] = {}
        """By parent: the merit of its best extension, when it was last tried."""
        self.refused: set[Key] = set()
        self.effort = 1.0

    def learn_from(self, problem: Problem, added: Sequence[Vote]) -> None:
        """Extensions take most of a round's time, so they get less where few of them join."""
        share = sum(len(rule.conditions) > 1 for rule in added) / max(len(added), 1)
        if problem.n_columns > constants.FEW_COLUMNS:
            self.effort = min(
                max(FULL_EFFORT_FROM_ONE_IN * share, self.effort / 2, LEAST_EFFORT), 1.0
            )

    def candidates(
        self, problem: Problem, fit: Fit, n_places: int, penalty: float
    ) -> Search[list[Vote]]:
        search = _Round(self, problem, fit, penalty)
        n_wanted = constants.CANDIDATES_A_PLACE * n_places
        effort = self.effort * math.sqrt(problem.n_outputs)
        roots = [Parent(output, ()) for output in range(problem.n_outputs)]
        n_parents = math.ceil(constants.PARENTS * effort)
        useful = _most_useful(problem, fit, 4 * n_parents)
        parents = self._parents(problem, useful, n_parents)
        near = [
            (rule, conditions)
            for rule, conditions in neighbours(problem, useful)
            if search.is_new(rule.output, conditions)
        ]
        asking = _ask([search.for_roots(roots, n_wanted), *search.for_parents(parents)])
        searches: list[Search[Any]] = [asking, counted(problem, near)]
        replies, votes = yield from together(searches)
        singles = search.new(offers(problem, roots, replies[0], search.totals, penalty), n_wanted)
        extensions = search.extensions(parents, replies[1:])
        newest = singles + extensions
        for _ in range(constants.BEAM_DEPTH):
            beam = self._beam(problem, newest, math.ceil(constants.BEAM_WIDTH * effort))
            if not beam:
                break
            newest = search.extensions(beam, (yield search.for_parents(beam)))
            extensions += newest
        extensions = sorted((o for o in extensions if o.merit > 0), key=lambda o: -o.merit)
        chosen = singles + extensions[: math.ceil(n_wanted * self.effort)]
        votes += [
            Vote.of(problem.engine, o.output, o.family, o.sign, o.ridge, o.conditions)
            for o in chosen
        ]
        return [vote for vote in votes if _keeps_trends(problem, vote.conditions, vote.sign)]

    def _parents(self, problem: Problem, rules: Sequence[Vote], limit: int) -> list[Parent]:
        """Those never tried come first, and then the most promising."""
        found: dict[Key, Parent] = {}
        for rule in rules:
            for parent in _parents_from(problem, rule):
                if parent.rows or parent.key not in found:
                    found[parent.key] = parent
        return self._most_promising(problem, found.values(), limit)

    def _beam(self, problem: Problem, newest: Sequence[Offer], limit: int) -> list[Parent]:
        best = sorted(newest, key=lambda offer: -offer.merit)
        parents = (Parent(offer.output, offer.conditions, offer.family) for offer in best)
        untried = (parent for parent in parents if parent.key not in self.promise)
        return self._most_promising(problem, islice(untried, 4 * limit), limit)

    def _most_promising(
        self, problem: Problem, parents: Iterable[Parent], limit: int
    ) -> list[Parent]:
        longest = problem.language.max_conditions or math.inf
        short = (parent for parent in parents if len(parent.conditions) < longest)
        return sorted(short, key=lambda parent: -self.promise.get(parent.key, math.inf))[:limit]


class _Round:
    def __init__(self, proposer: Proposer, problem: Problem, fit: Fit, penalty: float) -> None:
        self.proposer, self.problem, self.fit, self.penalty = proposer, problem, fit, penalty
        _, gradients, curvatures, _ = fit.derivatives
        outputs = slice(problem.n_outputs)
        self.totals = Sums(
            gradients[outputs], curvatures[outputs], problem.positives, problem.weights
        )
        self.taken = {_identity(problem, r.output, r.conditions) for r in fit.model.votes.rules}
        categories = (r.known_stop - r.start for r in problem.engine.runs if not r.ordered)
        self.n_categories = min(max(categories, default=0), constants.MOST_CATEGORIES_LISTED)

    def for_roots(self, roots: Sequence[Parent], n_wanted: int) -> Propose:
        problem, model = self.problem, self.fit.model
        # The model's own rules are listed too, and some outputs need more than their share.
        size = math.ceil((n_wanted + len(model.votes)) / problem.n_outputs) + self.n_categories
        least = ANY_GAIN if problem.n_columns <= constants.FEW_COLUMNS else self.penalty / 2
        covers = [(root.output, problem.engine.all_rows) for root in roots]
        settings = (min(size, 2 * problem.engine.n_items), least, problem.language.against)
        return Propose(model.on(problem), covers, *settings, problem.prior)

    def for_parents(self, parents: Sequence[Parent]) -> list[Propose]:
        problem, size = self.problem, constants.EXTENSIONS_A_PARENT + self.n_categories // 2
        covers = [(p.output, p.rows or problem.engine.cover(p.conditions)) for p in parents]
        model = self.fit.model.on(problem)
        against = problem.language.against or problem.language.negation
        return [Propose(model, covers, size, 0.0, against, problem.prior)] if parents else []

    def extensions(self, parents: Sequence[Parent], replies: Sequence[Proposals]) -> list[Offer]:
        if not parents:
            return []
        problem, promise = self.problem, self.proposer.promise
        found = self.new(offers(problem, parents, replies[0], self.totals, self.penalty))
        promise.update(dict.fromkeys((parent.key for parent in parents), 0.0))
        for offer in reversed(found):
            promise[parents[offer.parent].key] = offer.merit
        return found

    def new(self, found: Iterable[Offer], limit: int | None = None) -> list[Offer]:
        return list(islice((o for o in found if self.is_new(o.output, o.conditions)), limit))

    def is_new(self, output: int, conditions: Conjunction) -> bool:
        """True only the first time."""
        n_taken = len(self.taken)
        self.taken.add(_identity(self.problem, output, conditions))
        return (
            len(self.taken) > n_taken
            and (output, frozenset(conditions)) not in self.proposer.refused
        )


def _ask(requests: Sequence[Propose]) -> Search[Any]:
    return (yield requests)


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Vote]:
    use = (fit.model.weights * fit.model.votes.sign) ** 2 * fit.derivatives.curvatures[
        problem.n_outputs :
    ]
    order = np.argsort(-use, kind="stable")[:limit]
    return [fit.model.votes.rules[at] for at in order[use[order] > 0].tolist()]


def _parents_from(problem: Problem, rule: Vote) -> Iterator[Parent]:
    """The rule itself, the rule less each condition, and the other side of a column."""
    output, conditions, engine = rule.output, rule.conditions, problem.engine
    yield Parent(output, conditions, rule.family, rule.rows)
    if len(conditions) > 1:
        for at in range(len(conditions)):
            yield Parent(output, conditions[:at] + conditions[at + 1 :], rule.family)
        return
    other = opposite(engine, conditions[0], problem.language.negation)
    if other and column_of(engine, other):
        yield Parent(output, (other,), rule.family)


def _identity(problem: Problem, output: int, conditions: Conjunction) -> object:
    """The same for two rules that say the same, or that are each other's mirror."""
    if len(conditions) != 1:
        return output, frozenset(conditions)
    run = column_of(problem.engine, conditions[0]) if problem.engine.runs else None
    if run and not run.ordered and run.known_stop - run.start == 2:
        return output, run.start
    return output, conditions[0][0]


def _keeps_trends(problem: Problem, conditions: Conjunction, sign: int) -> bool:
    """A sum of rules is monotone in a column if each of them is."""
    if (trend := problem.language.trend) is None:
        return True
    for condition in conditions:
        if isinstance(condition, ItemCondition):
            run = column_of(problem.engine, condition)
            holds_above = condition.negated == bool(run and run.ordered)
            if trend(items_of(condition)[0]) * sign * (1 if holds_above else -1) < 0:
                return False
    return True
