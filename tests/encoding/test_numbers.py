import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.encoding.features import number_between
from gpurules.rules.conditions import Interval
from tests.encoding.helpers import assert_conditions_select_their_items, dense, described, fit

METHODS = st.sampled_from([None, "equal-width", "class-aware"])
TYPES = st.sampled_from([np.float64, np.float32, np.int64, np.uint8, np.bool_])


def column(values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        (0.6, 1.0, 0.8),
        (1.7, 1.8, 1.75),
        (float(np.float32(1.7)), float(np.float32(1.8)), 1.75),
        (1e-9, 2e-9, 1.5e-9),
        (10**9, 10**9 + 1, 10**9 + 0.5),
        (10**9 - 1, 10**9, 10**9 - 0.5),
        (-3, 3.1, 0),
        (5, np.inf, 5),
    ],
)
def test_thresholds_are_short(low, high, cut):
    assert number_between(low, high) == cut


@given(st.floats(allow_nan=False), st.floats(allow_nan=False))
def test_thresholds_separate(a, b):
    with np.errstate(over="ignore"):
        for low, high in [sorted([a, b]), (a, float(np.nextafter(a, np.inf)))]:
            assert low == high or low <= number_between(low, high) < high


@given(st.floats(-(2.0**100), 2.0**100, width=32))
def test_thresholds_separate_in_float32_too(low):
    high = np.nextafter(np.float32(low), np.float32(np.inf))
    assert low <= np.float32(number_between(low, float(high))) < high


@given(arrays(TYPES, st.tuples(st.integers(1, 70), st.just(2))), st.integers(2, 6), METHODS)
def test_host_and_device_agree_with_the_conditions(device, X, max_bins, discretise):
    on_host, on_device = (
        fit(data, max_bins=max_bins, discretise=discretise) for data in (X, device.upload(X))
    )
    assert described(on_host) == described(on_device)
    assert np.array_equal(dense(on_host), dense(on_device))
    assert all(run.known_stop - run.start <= max_bins for run in on_host.matrix.runs if run.ordered)
    assert_conditions_select_their_items(on_host, X)
    assert_conditions_select_their_items(on_device, device.upload(X))


@pytest.mark.parametrize("n_rows", [1000, 50_000])
def test_binning_downloads_a_few_numbers_a_bin_and_none_a_row(device, n_rows):
    encoded = fit(device.upload(np.random.default_rng(0).random((n_rows, 3))))
    assert 3 * 240 < encoded.matrix.n_items <= 3 * 255
    assert device.downloaded < 16 * encoded.matrix.n_items


@given(st.integers(0, 1000), METHODS)
def test_weights_equal_repeated_and_shuffled_rows(seed, discretise):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(0, 25, (40, 2)) / 7, rng.integers(0, 3, 40), rng.integers(0, 4, 40)
    X[weights == 0] = [np.nan, 99]
    rows = rng.permutation(np.repeat(np.arange(40), weights))
    weighted = fit(X, y, weights, max_bins=6, discretise=discretise)
    repeated = fit(X[rows], y[rows], max_bins=6, discretise=discretise)
    assert described(weighted) == described(repeated)
    assert np.array_equal(dense(weighted)[rows], dense(repeated))


def test_quantile_bins_are_even_and_a_heavy_value_stands_alone():
    assert dense(fit(column(range(100)), max_bins=4)).sum(axis=0).tolist() == [25] * 4
    sizes = dense(fit(column([*range(-40, 41), *[0] * 900]), max_bins=10)).sum(axis=0)
    assert sizes.tolist() == [10] * 4 + [901] + [10] * 4


def test_equal_width():
    encoded = fit(column([4.3, 5, 6, 7.9, np.inf]), discretise="equal-width", n_divisions=3)
    assert described(encoded) == [
        ("x0", "<=", 5.5),
        ("x0", "==", Interval(5.5, 6.7)),
        ("x0", ">", 6.7),
    ]
    assert not encoded.matrix.runs[0].ordered


def test_class_aware_joins_the_purest_neighbours():
    X, y = column(range(12)), list("aaaabaaacccc")

    def cuts(n_divisions):
        encoded = fit(X, y, discretise="class-aware", n_divisions=n_divisions)
        return [value for _, _, value in described(encoded)]

    assert cuts(4) == [3.5, (3.5, 4.5), (4.5, 7.5), 7.5]
    assert cuts(3) == [7.5, 7.5]


def test_class_aware_cuts_midway_across_empty_cells():
    encoded = fit(column([0.0, 0.1, 0.9, 1.0]), list("aabb"), discretise="class-aware")
    assert described(encoded) == [("x0", "<=", 0.5), ("x0", ">", 0.5)]


def cuts_of(x, y, **options):
    tests = described(fit(column(x), y, **options))
    return np.array([value[1] if op == "==" else value for _, op, value in tests[:-1]])


@pytest.mark.parametrize(
    ("changes", "n_classes"),
    [
        ([19_989.5], 2),
        ([2.5], 2),
        ([7776.5], 2),
        ([9001.5, 9009.5], 2),
        (range(500, 20_000, 999), 3),
    ],
)
def test_bins_end_exactly_where_the_class_changes(changes, n_classes):
    x = np.random.default_rng(0).permutation(20_000)
    cuts = cuts_of(x, np.searchsorted(changes, x) % n_classes)
    assert set(np.floor(changes) + 0.5) <= set(cuts)
    assert len(cuts) < 255


@pytest.mark.parametrize("form", ["noisy", "multi-label"])
def test_a_rare_class_at_the_end_is_found_beside_noise(form):
    rng = np.random.default_rng(0)
    x = rng.permutation(50_000)
    noise, rare = rng.random(len(x)), x > 49_950
    y = rare ^ (noise < 0.01) if form == "noisy" else np.column_stack([noise < 0.5, rare])
    assert np.abs(cuts_of(x, y) - 49_950.5).min() <= 1


@given(st.integers(0, 1000), st.sampled_from([None, "class-aware"]), st.booleans())
def test_class_cuts_ignore_order_repeats_and_device(device, seed, discretise, multi_label):
    rng = np.random.default_rng(seed)
    X, weights = np.exp(rng.integers(0, 300, (400, 1)) / 9), rng.integers(0, 4, 400)
    y = rng.integers(0, 2, (400, 3)) if multi_label else rng.integers(0, 3, 400)
    rows = rng.permutation(np.repeat(np.arange(400), weights))
    options = {"max_bins": 48, "discretise": discretise}
    weighted = fit(device.upload(X), y, weights, **options)
    assert described(weighted) == described(fit(X[rows], y[rows], **options))
    assert weighted.matrix.n_items <= 48


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("shape", ["outlier", "infinite", "skewed"])
def test_class_aware_is_not_thrown_by_the_scale(shape, multi_label):
    rng = np.random.default_rng(0)
    x = np.exp(4 * rng.normal(size=2000)) if shape == "skewed" else rng.normal(size=2000)
    x[0] = {"outlier": 1e9, "infinite": np.inf, "skewed": 1}[shape]
    high = x > 1
    y = np.column_stack([rng.random(2000) < 0.8, high]) if multi_label else high
    assert any(np.array_equal(x > cut, high) for cut in cuts_of(x, y, discretise="class-aware"))


def test_class_aware_cuts_a_column_in_which_one_class_always_dominates():
    x = np.tile(np.arange(10), 10)
    y = (x > 6) & (np.arange(100) < 30)
    assert cuts_of(x, y, discretise="class-aware").tolist() == [6.5]
    assert cuts_of(x, np.arange(100) < 50, discretise="class-aware").tolist() == [4.5]


def test_a_column_of_0_and_1_reads_as_a_yes_or_no():
    X = np.array([[0, 0, 0], [1, 2, 1], [np.nan, 0, 2], [1, 2, 2]])
    encoded = fit(X, binary_is_presence=True)
    firsts = (ItemCondition(run.start, no) for run in encoded.matrix.runs for no in (False, True))
    named = [str(encoded.condition(first)) for first in firsts]
    assert named == ["x0 == 0", "x0 == 1", "x1 <= 1", "x1 > 1", "x2 <= 0.5", "x2 > 0.5"]
    assert_conditions_select_their_items(encoded, X)
    assert str(fit(X).condition(ItemCondition(0))) == "x0 <= 0.5"
