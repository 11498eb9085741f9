"""The numbers that stand for the bodies of rules."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.matrix import ItemCondition, ItemMatrix, ItemSet, Labels, Run, Weights
from gpurules.backends.selection import open_engine
from gpurules.learners.additive.bodies import Bodies

# Two terms, a column of two categories, one of three, and one of four bins.
RUNS = (Run(2, 4, False, False), Run(4, 7, False, False), Run(7, 11, True, False))
ONE_ROW = (
    ItemMatrix(np.array([0, 3]), np.int32([2, 4, 7]), 11, RUNS),
    Labels(np.zeros(1, int), np.zeros(1, int), 1),
    Weights(np.ones(1, np.int32)),
)
conditions = st.builds(ItemCondition, st.integers(0, 9), st.booleans()) | st.builds(
    ItemSet, st.sampled_from([(4, 5), (5, 6)]), st.booleans()
)
conjunctions = st.lists(conditions, max_size=3, unique=True).map(tuple)


def split_of(conjunction):
    if len(conjunction) != 1:
        return frozenset(conjunction)
    return 2 if conjunction[0][0] == 3 else conjunction[0][0]


@given(st.lists(conjunctions, min_size=10, max_size=30))
def test_numbers_are_equal_just_where_the_bodies_are(found):
    found += [own[::-1] for own in found]
    with open_engine(*ONE_ROW, "numpy") as engine:
        bodies = Bodies(engine)
        numbers = [bodies.number_of(bodies.codes_of(own)) for own in found]
        assert [bodies[number] for number in numbers] == found
    traits = bodies.traits(np.array(numbers))
    for own, meaning in ((numbers, tuple), (traits.unordered, frozenset), (traits.split, split_of)):
        meanings = list(map(meaning, found))
        assert len(set(own)) == len(set(meanings)) == len(set(zip(own, meanings, strict=True)))
    assert traits.length.tolist() == list(map(len, found))
    assert traits.size.tolist() == [sum(1 + isinstance(c, ItemSet) for c in own) for own in found]
