"""Candidates that could replace rules of the model: a rule less a condition, or two rules joined.

They gain little on their own, so no search by gradient would find them.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np

from gpurules.backends.logarithm import host_ln
from gpurules.backends.reductions.gains import Sums, ridge
from gpurules.learners.additive import constants
from gpurules.learners.additive.bodies import Bodies
from gpurules.learners.additive.model import Drafts, Vote, Votes
from gpurules.learners.additive.problem import Problem
from gpurules.learners.conjunctions import conjoined, opposite
from gpurules.learners.counting import weigh_sides, without_each
from gpurules.learners.search import Search, together
from gpurules.learners.theory import Conjunction


def neighbours(problem: Problem, rules: Sequence[Vote]) -> Iterator[tuple[Vote, Conjunction]]:
    """New conditions, each with the rule that they come from. The most useful rules are first."""
    engine, (may_negate, _, longest, _) = problem.engine, problem.language
    for rule in rules:
        if len(rule.conditions) > 1:
            yield from ((rule, shorter) for shorter in without_each(rule.conditions))
    for rule, other in permutations(rules[: constants.JOINED_RULES], 2):
        added = other.conditions
        if rule.sign != other.sign or (rule.output != other.output and problem.has_rivals):
            turned = len(added) == 1 and opposite(engine, added[0], may_negate)
            added = (turned,) if turned else ()
        elif rule.output != other.output:
            continue
        conditions = rule.conditions
        for condition in added:
            if condition not in conditions:
                conditions = conjoined(engine, conditions, condition, may_negate)
        if len(conditions) <= (longest or len(conditions)):
            yield rule, conditions


def counted(problem: Problem, bodies: Bodies, drafts: Drafts) -> Search[Votes]:
    """With their ridges, unless they cover nothing or everything."""
    masks, output = bodies.rows(drafts.body), drafts.output
    sets = (masks.sets, problem.rows.sets[output], problem.truth.sets[output])
    counts = yield from together(
        weigh_sides([rows & counting], truth) for rows, counting, truth in zip(*sets, strict=True)
    )
    p, n = np.reshape(counts, (-1, 2)).T
    total = Sums(0, 0, problem.positives[output], problem.weights[output])
    own = ridge(host_ln, problem.prior, Sums(0, 0, p, p + n), total, drafts.sign)
    votes = Votes.of(bodies, drafts._replace(ridge=own / problem.stiffness), masks, True)
    return votes.only((p + n > 0) & (p + n < total.weight))
