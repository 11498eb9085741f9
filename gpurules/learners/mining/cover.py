"""A classifier of mined rules. Each class gets a few rules that cover its rows, and all vote."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gpurules.backends.arrays.device import HostArray
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.backends.requests import WeighConjunctions
from gpurules.backends.scores import laplace
from gpurules.learners.decision_list import rules_for
from gpurules.learners.mining.miner import PADDING, Mined, mine, weigh_conjunctions
from gpurules.learners.mining.query import Consequent, Measure, Query, confidence, correlation
from gpurules.learners.search import Progress, Search, weigh_classes
from gpurules.learners.theory import Conditions, ItemRule, Theory
from gpurules.learners.trees.tree_rules import RuleMaker

PRIOR_ROWS = 20
"""This is the m of the m-estimate."""
RULES_A_ROUND = 500
THRESHOLDS_A_SIDE = 2
"""A column offers so many thresholds in each direction, or it would crowd out the others."""


@dataclass(frozen=True)
class CoverLearner:
    engine: Engine
    codes: HostArray
    max_conditions: int
    max_features: int
    min_support: float
    min_confidence: float

    def learn(self) -> Search[Theory]:
        (totals,) = yield from weigh_classes(self.engine, [self.engine.all_rows])
        maker, progress = RuleMaker(self.engine, totals, self.max_conditions), Progress(sum(totals))
        rules: list[ItemRule] = []
        for label, total in enumerate(totals):
            cover = yield from self._cover(maker, label)
            rules += yield from rules_for(self.engine, label, cover)
            progress.advance(total)
        theory = yield from maker.vote(sorted(rules, key=lambda rule: -laplace(rule.p, rule.n)))
        return replace(theory, why_empty="no mined rule is strong enough")

    def _cover(self, maker: RuleMaker, label: int) -> Search[list[Conditions]]:
        """Mine, take rules greedily, and mine again on the rows of the class that are left."""
        rows, prior, total_p = self.engine.classes[label], maker.prior(label), maker.totals[label]
        left = Consequent(rows, ~rows, total_p, sum(maker.totals) - total_p)

        def m_estimate(p: HostArray, n: HostArray, *_: object) -> HostArray:
            return confidence(p + PRIOR_ROWS * prior, n + PRIOR_ROWS * (1 - prior))

        rules: list[Conditions] = []
        while left.total_p and left.total_n and len(self.codes):
            least = self.min_support * (sum(maker.totals) / (left.total_p + left.total_n))
            query = Query(
                m_estimate, RULES_A_ROUND, self.max_conditions, least, self.min_confidence
            )
            codes = yield from self._most_correlated(left)
            pool = yield from mine(self.engine, [left], codes, query, Progress(0))
            n_before = len(rules)
            while (pool := self._best_first(maker, label, pool, m_estimate)).p.size:
                rules.append(pool.conditions(0))
                rest = left.positives - self.engine.cover(rules[-1])
                left = left._replace(positives=rest, total_p=left.total_p - pool.p[0])
                pool = yield from self._recounted(pool, rest)
            if len(rules) == n_before:
                break
        return rules

    def _most_correlated(self, consequent: Consequent) -> Search[HostArray]:
        """Select the ``max_features`` conditions that correlate most with the consequent."""
        (counts,) = yield [WeighConjunctions(self.codes[:, None], consequent[:2])]
        phi = correlation(counts[:, 0], counts[:, 1], *consequent[2:])
        (helpful,) = np.nonzero(phi > 0)
        taken: Counter[object] = Counter()

        def has_room(code: int) -> bool:
            run = self.engine.run_of(code >> 1)
            if run is None or not run.ordered or code >> 1 >= run.known_stop:
                return True
            taken[run, code & 1] += 1
            return taken[run, code & 1] <= THRESHOLDS_A_SIDE

        ranked = self.codes[helpful[np.argsort(-phi[helpful], kind="stable")]]
        return np.fromiter(islice(filter(has_room, map(int, ranked)), self.max_features), np.int32)

    def _best_first(self, maker: RuleMaker, label: int, pool: Mined, measure: Measure) -> Mined:
        """Rank the pool, starting at the best rule that pays for its bits.

        In the ranking, each of a rule's conditions counts as one more error.
        """
        confidences = confidence(pool.p, pool.n)
        passes = (confidences > maker.prior(label)) & (confidences >= self.min_confidence)
        pool = pool.at(passes & (pool.p / sum(maker.totals) >= self.min_support))
        pool = pool._replace(merit=measure(pool.p, pool.n + pool.lengths, 0, 0)).ranked()
        for place, (p, n) in enumerate(zip(pool.p.tolist(), pool.n.tolist(), strict=True)):
            if maker.pays(ItemRule(pool.conditions(place), label, p, n)):
                return pool.at(slice(place, None))
        return pool.at(slice(0))

    def _recounted(self, pool: Mined, positives: Rows) -> Search[Mined]:
        codes = np.where(pool.codes == PADDING, pool.codes[:, -1:], pool.codes)
        (p,) = yield from weigh_conjunctions(self.engine, codes, [positives])
        return pool._replace(p=p)
