"""The covering loop that all labels share: in each round, the best of their proposals join."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpurules.backends.matrix import ItemCondition
from gpurules.learners.plain.goal import Goal, Proposal
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search, together
from gpurules.learners.task import Task

DEFAULT_MAX_RULES = 2000
RULE_PRICE = 0.7
"""What a rule must be worth, in units of `Goal.price`, where the learner chooses the size."""
RULE_PRICE_AMONG_MANY = 0.45  # a rule for one of many classes settles many contests at once
RULE_PRICE_IN_BUDGET = 0.05
MOST_CREDIT = 2  # prices that one rule can earn, so a few strong ones do not buy a heap of junk
MOST_IDLE_ROUNDS = 100  # without a new rule: rounding could make two rules outbid each other
CONTENDING = 0.5  # of the best worth: labels further behind sit the round out


class Budget(NamedTuple):
    n_rules: int
    rule_price: float
    credit: float
    """Rules that chance could explain are bought with the surplus of those that it cannot."""

    @classmethod
    def of(cls, task: Task) -> "Budget":
        if not task.budget.is_open:
            return cls(int(min(task.budget)), RULE_PRICE_IN_BUDGET, math.inf)
        return cls(
            DEFAULT_MAX_RULES, RULE_PRICE_AMONG_MANY if task.has_many_classes else RULE_PRICE, 0.0
        )


Adopt = Callable[[Sequence[tuple[Goal, Proposal]]], Search[int]]
"""Takes a round's winners, the best first, into the model, and returns the model's size."""


def in_rounds(
    goals: Sequence[Goal], budget: Budget, winners_a_round: int, adopt: Adopt
) -> Search[None]:
    """Go on until the budget is spent, or no label has a rule that is worth its price."""
    expected, credit = [math.inf] * len(goals), budget.credit
    n_rules, progress, done = 0, Progress(1.0), 0.0
    adopted: set[tuple[int, frozenset[ItemCondition]]] = set()
    idle_rounds = 0
    while goals and n_rules < budget.n_rules and idle_rounds < MOST_IDLE_ROUNDS:
        bar = CONTENDING * max(expected)
        asked = [k for k, worth in enumerate(expected) if worth >= bar]
        proposals = yield from together(goals[k].propose() for k in asked)
        for k, proposal in zip(asked, proposals, strict=True):
            pays = proposal.worth > budget.rule_price * goals[k].price
            pays &= credit + _surplus(goals[k], proposal) > 0
            expected[k] = proposal.worth if pays else 0.0
        if max(expected) == 0:
            if len(asked) == len(goals):
                return
            continue  # ask all once more: the others' rules have changed their residuals
        bar = CONTENDING * max(expected)
        winners = [
            (goals[k], p) for k, p in zip(asked, proposals, strict=True) if expected[k] >= bar
        ]
        winners.sort(key=lambda winner: -winner[1].worth)
        winners = winners[: min(winners_a_round, budget.n_rules - n_rules)]
        for goal, proposal in winners:
            goal.accept(proposal)
            if (rule := (goal.label, frozenset(proposal.conditions))) not in adopted:
                adopted.add(rule)
                credit += min(_surplus(goal, proposal), MOST_CREDIT * goal.price)
                idle_rounds = 0
        if winners:
            idle_rounds += 1
            n_rules = yield from adopt(winners)
            goal, best = winners[0]
            last = budget.rule_price * goal.price
            # Worth falls about as 1 / n_rules, so its inverse tells how near the end is.
            now = max(done, n_rules / budget.n_rules, last / best.worth)
            progress.advance(now - done)
            done = now


def _surplus(goal: Goal, proposal: Proposal) -> float:
    """What a rule is worth beyond the best of its length in mere noise, roughly."""
    return proposal.worth - goal.price * (1 + len(proposal.conditions) / 2)
