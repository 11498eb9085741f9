"""A search for rules that starts from terms, for data with too many to count them all each time."""

import heapq
from typing import TypeAlias

from gpurules.backends.reductions.shortlist import Listing
from gpurules.backends.requests import Shortlist
from gpurules.learners.boosted.goal import NOTHING, Goal, Proposal
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions

N_LISTED = 128
WEIGHED_AT_ONCE = 4


Seed: TypeAlias = tuple[float, Conditions, int, int, float, float]
"""Its worth, negated for the heap; its rule; the turn in which it was weighed; its sign, p, n."""


class SeededGoal(Goal):
    """Keeps seeds in a heap by their last known worth. That mostly falls as rules are added, so
    only the few on top have to be weighed again."""

    looks_ahead = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.heap: list[Seed] = []
        self.spent: set[Conditions] = set()
        self.least_listed, self.turn = 0.0, 0

    def propose(self) -> Search[Proposal]:
        self.turn += 1
        just_listed = False
        while True:
            # Terms that missed the last shortlist may be better than what is left of it.
            if not just_listed and (not self.heap or -self.heap[0][0] < self.least_listed / 2):
                yield from self.list_terms()
                just_listed = True
            if not self.heap:
                return NOTHING
            priority, rule, turn, sign, p, n = self.heap[0]
            if turn == self.turn:
                top = Proposal(-priority, rule, sign, p, n)
                return (yield from self.grow(top)) if top.worth else NOTHING
            size = min(WEIGHED_AT_ONCE, len(self.heap))
            stale = [heapq.heappop(self.heap)[1] for _ in range(size)]
            for rule, (p, n) in zip(stale, (yield from self.weigh(stale)), strict=True):
                heapq.heappush(self.heap, self.seed(rule, p, n))

    def accept(self, proposal: Proposal) -> None:
        if not self.is_strong(proposal.p, proposal.n):
            # Using weak seeds once spreads the points over many terms, which holds up better.
            self.spent.add(heapq.heappop(self.heap)[1])
        elif all(seed[1] != proposal.conditions for seed in self.heap):
            # It has earned only a part of its points, and may come back for more.
            heapq.heappush(self.heap, (-proposal.worth, proposal.conditions, 0, 1, 0.0, 0.0))

    def list_terms(self) -> Search[None]:
        listing = Listing(N_LISTED + len(self.spent), either_side=-1 in self.signs)
        (terms,) = yield [
            Shortlist(self.rows, self.positives, self.weights, 2 * self.smoothing, listing)
        ]
        unspent = [term for term in terms if (term.condition,) not in self.spent][:N_LISTED]
        listed = [self.seed((condition,), p, n) for condition, p, n in unspent]
        self.least_listed = -max(listed)[0] if len(listed) == N_LISTED else 0.0
        self.heap = listed + [seed for seed in self.heap if len(seed[1]) > 1]
        heapq.heapify(self.heap)

    def seed(self, rule: Conditions, p: float, n: float) -> Seed:
        sign, p, n = (-1, n, p) if p < n and -1 in self.signs else (1, p, n)
        return -self.worth(p, n), rule, self.turn, sign, p, n
