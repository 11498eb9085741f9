import numpy as np
import pytest

from gpurules import mine_rules
from tests.cluster.data import cut
from tests.mining.brute_force import as_brute_force, every_rule, problem

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize("seed", range(2))
def test_a_cluster_mines_the_rules_of_brute_force(seed):
    table, y = problem(seed, n_rows=60, n_classes=2)
    weights = np.random.default_rng(seed).integers(1, 2 + 2 * seed, len(y))
    query = {"negation": True, "max_conditions": 3, "redundant": False, "min_support": 0.125}
    X, labels, spread = (cut(own, [7, 7, 41]) for own in (table, y, weights))
    on = {"sample_weight": spread, "text_columns": ["note"], "backend": "numpy"}
    mined = mine_rules(X, labels, top=None, **query, **on)
    assert len(mined) > 20
    sides = {(label, False): y == label for label in set(y)}
    assert as_brute_force(mined, table) == every_rule(table, sides, weights, **query)
