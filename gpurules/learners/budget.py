"""How large a model may be."""

import math
from typing import NamedTuple


class Budget(NamedTuple):
    n_rules: float = math.inf
    size: float = math.inf
    """The conditions of all rules, where a set counts once for each member."""

    def less(self, n_rules: float, size: float) -> "Budget":
        return Budget(self.n_rules - n_rules, self.size - size)

    def allows(self, cost: "Budget") -> bool:
        return min(self.less(*cost)) >= 0

    @property
    def is_open(self) -> bool:
        """Whether the learner is left to choose."""
        return min(self) == math.inf
