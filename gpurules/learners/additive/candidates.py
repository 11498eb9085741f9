"""A round's candidates: single conditions, and rules of the model with one condition more."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from gpurules.backends.device import HostArray
from gpurules.backends.matrix import ItemCondition
from gpurules.backends.reductions.gains import Sums
from gpurules.backends.requests import Proposals, Propose
from gpurules.learners.additive import constants
from gpurules.learners.additive.model import Drafts, Fit, Vote, Votes, keys_of
from gpurules.learners.additive.neighbours import counted, neighbours
from gpurules.learners.additive.offers import Key, Offers, Parent, offers
from gpurules.learners.additive.problem import Problem
from gpurules.learners.conjunctions import column_of, items_of, opposite
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conjunction

ANY_GAIN = -0.5
NO_PLACES = np.zeros(0, np.int64)
LEAST_EFFORT, FULL_EFFORT_FROM_ONE_IN = 1 / 8, 4


class Proposer:
    """Remembers, from round to round, where extensions were worth looking for."""

    def __init__(self) -> None:
        self.promise: dict[Key, float] = {}
        """By parent: the merit of its best extension, when it was last tried."""
        self.refused: set[int] = set()
        """See `keys_of`: by output and unordered body."""
        self.effort = 1.0

    def learn_from(self, problem: Problem, added: Votes) -> None:
        """Extensions take most of a round's time, so they get less where few of them join."""
        share = np.count_nonzero(added.traits.length > 1) / max(len(added), 1)
        if problem.n_columns > constants.FEW_COLUMNS:
            self.effort = min(
                max(FULL_EFFORT_FROM_ONE_IN * share, self.effort / 2, LEAST_EFFORT), 1.0
            )

    def candidates(
        self, problem: Problem, fit: Fit, n_places: int, penalty: float
    ) -> Search[Votes]:
        search = _Round(self, problem, fit, penalty)
        n_wanted = constants.CANDIDATES_A_PLACE * n_places
        effort = self.effort * math.sqrt(problem.n_outputs)
        roots = [Parent(output, ()) for output in range(problem.n_outputs)]
        n_parents = math.ceil(constants.PARENTS * effort)
        useful = _most_useful(problem, fit, 4 * n_parents)
        parents = self._parents(problem, useful, n_parents)
        near = search.new_neighbours(list(neighbours(problem, useful)))
        asking = _ask([search.for_roots(roots, n_wanted), *search.for_parents(parents)])
        searches: list[Search[Any]] = [asking, counted(problem, search.bodies, near)]
        replies, votes = yield from together(searches)
        singles = search.new_offers(roots, replies[0], n_wanted)
        found = [search.extensions(parents, replies[1]) if parents else singles.only(NO_PLACES)]
        newest = Offers.of_all([singles, *found])
        for _ in range(constants.BEAM_DEPTH):
            if not (beam := self._beam(search, newest, math.ceil(constants.BEAM_WIDTH * effort))):
                break
            (reply,) = yield search.for_parents(beam)
            found.append(newest := search.extensions(beam, reply))
        extensions = Offers.of_all(found)
        n_taken = min(np.count_nonzero(extensions.merit > 0), math.ceil(n_wanted * self.effort))
        chosen = Offers.of_all([singles, extensions.only(extensions.best_first[:n_taken])])
        return _keeping_trends(problem, votes.joined(Votes.of(search.bodies, chosen.drafts)))

    def _parents(self, problem: Problem, rules: Sequence[Vote], limit: int) -> list[Parent]:
        """Those never tried come first, and then the most promising."""
        found: dict[Key, Parent] = {}
        for rule in rules:
            for parent in _parents_from(problem, rule):
                if parent.rows or parent.key not in found:
                    found[parent.key] = parent
        return self._most_promising(problem, found.values(), limit)

    def _beam(self, search: "_Round", newest: Offers, limit: int) -> list[Parent]:
        output, body, family, _, _ = newest.drafts
        parents = (
            Parent(output.item(at), search.bodies[body.item(at)], family.item(at))
            for at in newest.best_first
        )
        untried = (parent for parent in parents if parent.key not in self.promise)
        return self._most_promising(search.problem, islice(untried, 4 * limit), limit)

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
        self.bodies, votes = fit.model.votes.bodies, fit.model.votes
        self.taken = set(keys_of(votes.output, votes.traits.split).tolist())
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

    def extensions(self, parents: Sequence[Parent], proposals: Proposals) -> Offers:
        found, keys = self.new_offers(parents, proposals), [parent.key for parent in parents]
        self.proposer.promise.update(dict.fromkeys(keys, 0.0))
        for at, merit in zip(found.parent[::-1].tolist(), found.merit[::-1].tolist(), strict=True):
            self.proposer.promise[keys[at]] = merit
        return found

    def new_offers(
        self, parents: Sequence[Parent], proposals: Proposals, limit: int | None = None
    ) -> Offers:
        found = offers(self.problem, self.bodies, parents, proposals, self.totals, self.penalty)
        return found.only(self._new(found.drafts, limit))

    def new_neighbours(self, found: Sequence[tuple[Vote, Conjunction]]) -> Drafts:
        number_of, codes_of = self.bodies.number_of, self.bodies.codes_of
        numbers = [(rule.output, number_of(codes_of(own)), rule.sign) for rule, own in found]
        output, body, sign = np.array(numbers, np.int64).reshape(-1, 3).T
        family = np.array([rule.family for rule, _ in found])
        drafts = Drafts(output, body, family, sign, np.zeros(len(found)))
        return drafts.only(self._new(drafts))

    def _new(self, drafts: Drafts, limit: int | None = None) -> HostArray:
        """The places of the first that the round has not met, and that were not refused."""
        traits, places = self.bodies.traits(drafts.body), list[int]()
        keys = (keys_of(drafts.output, own).tolist() for own in (traits.split, traits.unordered))
        taken, refused = self.taken, self.proposer.refused
        for at, (split, unordered) in enumerate(zip(*keys, strict=True)):
            if split not in taken:
                taken.add(split)
                if unordered not in refused:
                    places.append(at)
                    if len(places) == limit:
                        break
        return np.array(places, np.int64)


def _ask(requests: Sequence[Propose]) -> Search[Any]:
    return (yield requests)


def _most_useful(problem: Problem, fit: Fit, limit: int) -> list[Vote]:
    use = (fit.model.weights * fit.model.votes.sign) ** 2 * fit.derivatives.curvatures[
        problem.n_outputs :
    ]
    order = np.argsort(-use, kind="stable")[:limit]
    return fit.model.votes.listed(order[use[order] > 0])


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


def _keeping_trends(problem: Problem, votes: Votes) -> Votes:
    if (trend := problem.language.trend) is None:
        return votes
    rules = votes.listed(np.arange(len(votes)))
    return votes.only(np.array([_keeps_trends(problem, trend, rule) for rule in rules], bool))


def _keeps_trends(problem: Problem, trend: Callable[[int], int], rule: Vote) -> bool:
    """A sum of rules is monotone in a column if each of them is."""
    for condition in rule.conditions:
        if isinstance(condition, ItemCondition):
            run = column_of(problem.engine, condition)
            holds_above = condition.negated == bool(run and run.ordered)
            if trend(items_of(condition)[0]) * rule.sign * (1 if holds_above else -1) < 0:
                return False
    return True
