import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.class_weight import compute_sample_weight

from gpurules.encoding.labels.targets import encode_targets
from gpurules.encoding.labels.weights import encode_weights
from gpurules.errors import InputError

seeds = st.integers(0, 2**32 - 1)
FAMILIES = {
    "equal": lambda rng, n: np.ones(n),
    "small counts": lambda rng, n: rng.integers(0, 5, n),
    "duplicates": lambda rng, n: rng.zipf(2, n),
    "wide counts": lambda rng, n: rng.integers(1, rng.integers(10, 200), n),
    "two values": lambda rng, n: np.where(rng.random(n) < rng.random(), 1, rng.integers(2, 12)),
    "far apart": lambda rng, n: np.where(rng.random(n) < 0.5, 1, 10 ** rng.integers(1, 7)),
    "survey": lambda rng, n: rng.integers(800, 1200, n),
    "uniform": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
}


def rows_of(sample_weight, class_weight=None):
    y = np.arange(len(sample_weight)) % 3 == 0
    weights = encode_weights(sample_weight, class_weight, encode_targets(y))
    return weights.units * weights.unit


def kish(weights):
    return weights.sum() ** 2 / (weights**2).sum()


@pytest.mark.parametrize("scale", [1e-300, 0.1, np.pi, 1, 1000])
def test_counts_are_repeats_at_any_scale(scale):
    counts = [5, 0, 2**28, 1, 2]
    weights = encode_weights(np.array(counts) * scale, None, encode_targets([0] * 5))
    assert weights.units.tolist() == weights.repeats.tolist() == counts
    assert (weights.unit, weights.scale) == (1, scale)


@settings(max_examples=50)
@given(seeds, st.sampled_from(list(FAMILIES)), st.floats(1e-9, 1e9))
def test_weights_that_nearly_agree_give_nearly_the_same_rows(seed, family, scale):
    rng = np.random.default_rng(seed)
    weights = FAMILIES[family](rng, 2000).astype(float)
    rows = rows_of(weights)
    assert rows_of(weights * scale) == pytest.approx(rows, rel=3e-3, abs=1e-4)
    shaken = weights * rng.uniform(0.999, 1.001, len(weights))
    assert rows_of(shaken) == pytest.approx(rows, rel=0.03, abs=1e-4)
    assert rows_of(weights, {0: 999, 1: 1000}) == pytest.approx(rows, rel=0.01, abs=1e-4)


@given(seeds, st.sampled_from(list(FAMILIES)), st.sampled_from([1e-9, 1e-3, 0.2, 0.5]))
def test_a_stray_light_row_does_not_set_the_scale(seed, family, share):
    weights = FAMILIES[family](np.random.default_rng(seed), 2000).astype(float)
    lightest = weights[weights > 0].min()
    if np.mean(weights == lightest) > 0.03:
        with_stray = rows_of(np.append(weights, share * lightest))
        assert with_stray.sum() == pytest.approx(rows_of(weights).sum(), rel=0.01)


def test_there_is_no_cliff_between_two_weights():
    ratios = np.exp(np.arange(0, 2.5, 0.002))
    totals = [rows_of(np.repeat([1, ratio], 100)).sum() for ratio in ratios]
    assert max(totals) / min(totals) > 8
    assert np.abs(np.diff(np.log(totals))).max() < 0.3


@pytest.mark.parametrize("family", ["far apart", "survey", "uniform", "skewed"])
@pytest.mark.parametrize("seed", range(3))
def test_weights_that_are_not_counts_are_no_evidence(family, seed):
    weights = FAMILIES[family](np.random.default_rng(seed), 2000)
    assert rows_of(weights).sum() == pytest.approx(kish(weights), rel=0.2)


@given(st.integers(1, 1000), st.integers(1, 1000))
def test_class_weights_are_no_evidence_and_can_be_taken_out(first, second):
    counts, y = np.tile([1, 2, 3], 40), np.arange(120) % 2
    weights = encode_weights(counts, {0: first, 1: second}, encode_targets(y))
    rows = weights.units * weights.unit
    assert rows.sum() == pytest.approx(kish(np.repeat(np.where(y, second, first), counts)), abs=1)
    assert weights.repeats.tolist() == counts.tolist()
    assert rows * weights.scale / np.take(weights.class_factors, y) == pytest.approx(counts, 1e-4)


@given(seeds, st.sampled_from(list(FAMILIES)), st.sampled_from([None, "balanced", {0: 3}]))
def test_grouping_equal_rows_changes_nothing(seed, family, class_weight):
    rng = np.random.default_rng(seed)
    given_weights, copies = FAMILIES[family](rng, 40), rng.integers(1, 9, 40)
    y, rows = np.arange(40) % 2, rng.permutation(np.repeat(np.arange(40), copies))
    grouped = encode_weights(given_weights, class_weight, encode_targets(y), copies)
    apart = encode_weights(given_weights[rows], class_weight, encode_targets(y[rows]))
    assert np.array_equal(grouped.units[rows], apart.units)
    assert np.array_equal(grouped.repeats[rows], apart.repeats)
    assert (grouped.unit, grouped.scale) == (apart.unit, apart.scale)


@given(st.lists(st.floats(0, 1e300), min_size=1, max_size=9).filter(any))
def test_fixed_point(given_weights):
    weights = encode_weights(given_weights, None, encode_targets([0] * len(given_weights)))
    assert weights.units.dtype == np.int32
    assert weights.units.max() <= 2**30
    assert np.frexp(weights.unit)[0] == 0.5
    assert (weights.units > 0).tolist() == [weight > 0 for weight in given_weights]
    error = np.abs(weights.units * weights.unit * weights.scale - given_weights).max()
    assert error <= max(max(given_weights) / 2**28, 1e-320)


@pytest.mark.parametrize("scale", [1e-300, 1e-3, 0.6, 1, 1000, 1e12])
def test_the_scale_of_weights_does_not_matter(scale):
    targets = encode_targets([0, 0, 1])
    equal = encode_weights([scale, 0, scale], None, targets)
    assert (equal.units.tolist(), equal.unit, equal.scale) == ([1, 0, 1], 1, scale)
    uneven = encode_weights(np.array([2, 3, 5]) * np.pi * scale / 7, None, targets)
    assert uneven.units * uneven.unit == pytest.approx([0.6, 0.9, 1.5], rel=1e-3)
    assert encode_weights([1000, 2000, 5000], None, targets).units.tolist() == [1, 2, 5]


def test_short_decimals_tie_exactly():
    units = encode_weights(None, {0: 0.1, 1: 0.3, 2: 0.77}, encode_targets([0, 1, 2])).units
    assert 3 * units[0] == units[1]


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.booleans())
def test_balanced_classes_tie_in_favour_of_the_first(sizes, weighted):
    y = np.repeat(np.arange(len(sizes)), sizes)
    given_weights = np.random.default_rng(0).random(len(y)) + 0.1 if weighted else None
    totals = np.bincount(y, encode_weights(given_weights, "balanced", encode_targets(y)).units)
    assert (np.diff(totals) <= 0).all()
    assert totals[-1] == pytest.approx(totals[0], rel=1e-6)


def test_balancing_shares_out_the_effective_size_of_the_repeated_rows():
    weights = encode_weights([70, 27, 2, 1], "balanced", encode_targets([0, 1, 1, 1]))
    effective = 100**2 / (70 * (50 / 70) ** 2 + 30 * (50 / 30) ** 2)
    assert weights.units.sum() * weights.unit == pytest.approx(effective, rel=1e-3)


def test_balanced_weights():
    y = [0, 0, 0, 1, 2, 2]
    weights = encode_weights([1] * 6 + [0], "balanced", encode_targets([*y, 3]))
    in_users_terms = weights.units * weights.unit * weights.scale
    assert in_users_terms == pytest.approx([*compute_sample_weight("balanced", y), 0])


def test_a_row_takes_the_mean_weight_of_its_labels():
    weights = encode_weights(None, {"a": 5}, encode_targets([["a", "b"], [], ["a"]]))
    assert weights.units * weights.unit * weights.scale == pytest.approx([3, 1, 5])


@pytest.mark.parametrize(
    ("rows", "classes", "cause"),
    [
        ([1, -1], None, "negative"),
        ([1, np.nan], None, "NaN"),
        ([0, 0], "balanced", "weight is zero"),
        ([1, 1, 1], None, "each of the 2 rows"),
        (["x", "y"], None, "numbers"),
        (None, "even", "balanced"),
        (None, {"c": 2}, "'c'"),
        (None, {"a": -2}, "class_weight contains a negative"),
        ([1e300, 1], {"a": 1e300}, "infinity"),
    ],
)
def test_bad_weights(rows, classes, cause):
    with pytest.raises(InputError, match=cause):
        encode_weights(rows, classes, encode_targets(["a", "b"]))


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=60),
    st.sampled_from(["balanced", {0: 0.3, 1: 2, 2: 1, 3: 1}, {0: 2, 1: 2, 2: 2, 3: 2}]),
)
def test_class_weights_alone_are_as_with_sample_weights_of_one(y, class_weight):
    targets = encode_targets(y)
    alone, beside_ones = (encode_weights(w, class_weight, targets) for w in (None, np.ones(len(y))))
    np.testing.assert_equal(vars(alone), vars(beside_ones))
