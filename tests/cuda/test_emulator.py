"""The emulator notices the mistakes that a GPU would punish."""

import pytest

from tests.cuda.comparison import assert_equal_to_definition, uneven_problem
from tests.cuda.devices import EmulatedDevice
from tests.cuda.emulator import KernelFault

PROBLEM = uneven_problem(300, 200)
WRONG_RESULT = (AssertionError, "Arrays are not equal")
PLANTED = {
    "no atomic": (
        "atomicOr(&mask[row / 64], 1ull << row % 64)",
        "mask[row / 64] |= 1ull << row % 64",
        WRONG_RESULT,
    ),
    "no barrier": ("flush() const {\n    __syncthreads();", "flush() const {", WRONG_RESULT),
    "shared memory not cleared": ("clear_hot(hot, counters.n_hot);", "", WRONG_RESULT),
    "past the end": ("if (word < n_words) bits", "bits", (KernelFault, "out-of-bounds")),
    "a lane misses a shuffle": (
        "    weight = warp_sum(weight);",
        "    if (weight) weight = warp_sum(weight);",
        (KernelFault, "not reached by all"),
    ),
}


def test_the_problem_passes_without_a_bug():
    assert_equal_to_definition(EmulatedDevice(), PROBLEM)


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught(bug):
    right, wrong, (error, message) = PLANTED[bug]
    device = EmulatedDevice()
    assert device.code.count(right) == 1
    device.code = device.code.replace(right, wrong)
    with pytest.raises(error, match=message):
        assert_equal_to_definition(device, PROBLEM)


@pytest.mark.parametrize(
    "wait",
    [
        lambda xp, x: int(x[0]),
        lambda xp, x: bool(x[0] > 0),
        lambda xp, x: xp.nonzero(x),
        lambda xp, x: x[x > 0],
        lambda xp, x: xp.unique_values(x),
        lambda xp, x: xp.repeat(x, x),
    ],
)
def test_a_hidden_wait_is_caught(wait):
    device = EmulatedDevice()
    wait(device.xp, device.arange(3))
    with device.active(), pytest.raises(RuntimeError, match=r"hidden wait|array-api-strict"):
        wait(device.xp, device.arange(3))
