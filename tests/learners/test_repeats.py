"""Natural repeats and counts are evidence. Copies, survey weights and outliers are not."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from gpurules import RipperClassifier, RuleClassifier
from gpurules.learners.evidence import evidence_factor
from gpurules.learners.search import run
from tests.estimators.samples import quiet

pytestmark = quiet

N_KINDS = 150
FREQUENCIES = {
    "zipf": lambda rng, n: 1 + rng.poisson(600 / np.arange(1, n + 1)),
    "uniform": lambda rng, n: 1 + rng.poisson(9, n),
    "exact": lambda rng, n: np.full(n, 10),
}
SURVEYS = {
    "narrow": lambda rng, n: rng.integers(800, 1200, n),
    "log-normal": lambda rng, n: rng.lognormal(0, 1.5, n),
    "whole": lambda rng, n: np.ceil(300 * rng.lognormal(0, 1.5, n)),
    "small and whole": lambda rng, n: np.ceil(rng.lognormal(1, 1, n)),
    "mostly ones": lambda rng, n: np.rint(rng.lognormal(0, 1, n)).clip(1),
}


def factor(X, y, weights=None, **parameters):
    with RuleClassifier(**parameters)._here(X, y, weights, None) as prepared:
        encoded, targets, row_weights, engine = prepared
        return run(engine, evidence_factor(engine, encoded, targets, row_weights))


def fit(X, y, weights=None, **parameters):
    return RuleClassifier(n_jobs=1, **parameters).fit(X, y, weights)


def take(X, rows):
    if isinstance(X, list):
        return [X[row] for row in rows]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def kinds(form, rng):
    """These are distinct rows that would repeat by nature."""
    codes = [f"s{k}" for k in range(N_KINDS)]
    if form == "codes":
        return pd.DataFrame({"sku": codes})
    if form == "products":
        sizes = {name: rng.random(N_KINDS) for name in ("price", "mass")}
        return pd.DataFrame({"sku": codes, "aisle": rng.choice(list("abcdef"), N_KINDS), **sizes})
    if form == "one-hot":
        return scipy.sparse.eye_array(N_KINDS, format="csr")
    if form == "statements":
        ways, towns = ["card payment to", "direct debit", "transfer"], ["leeds", "york", "bath"]
        return [f"{rng.choice(ways)} {code} ltd {rng.choice(towns)}" for code in codes]
    return [" ".join(f"w{word}" for word in rng.choice(300, 7)) for _ in range(60)]


def noise(form, rng, n_rows=600):
    if form == "table":
        return rng.normal(size=(n_rows, 5))
    if form == "flags":
        return rng.random((n_rows, 20)) < 0.5
    return [" ".join(f"w{word}" for word in rng.choice(500, 10)) for _ in range(n_rows)]


@pytest.mark.parametrize("frequencies", FREQUENCIES)
@pytest.mark.parametrize("form", ["codes", "products", "one-hot", "statements", "templates"])
@pytest.mark.parametrize("n_classes", [2, 6])
def test_natural_repeats_are_evidence(form, frequencies, n_classes):
    rng = np.random.default_rng(0)
    X = kinds(form, rng)
    n_kinds = len(X) if isinstance(X, list) else X.shape[0]
    rows = np.repeat(np.arange(n_kinds), FREQUENCIES[frequencies](rng, n_kinds))
    assert factor(take(X, rows), rng.integers(0, n_classes, n_kinds)[rows]) == 1


@pytest.mark.parametrize("frequencies", FREQUENCIES)
@pytest.mark.parametrize("form", ["codes", "one-hot", "statements"])
def test_natural_repeats_are_learned_as_rows_or_as_counts(form, frequencies):
    rng = np.random.default_rng(1)
    X, y = kinds(form, rng), rng.integers(0, 2, N_KINDS)
    counts = FREQUENCIES[frequencies](rng, N_KINDS)
    rows = np.repeat(np.arange(N_KINDS), counts)
    for model in (fit(take(X, rows), y[rows]), fit(X, y, counts)):
        assert model.score(X, y, counts) >= 0.9


@pytest.mark.parametrize("form", ["table", "flags", "text"])
@pytest.mark.parametrize("copying", ["whole", "minority", "resampled", "both"])
def test_copies_of_noise_add_next_to_no_rules(form, copying):
    rng = np.random.default_rng(2)
    X, y = noise(form, rng), rng.random(600) < 0.15
    counts = {
        "whole": np.full(600, 5),
        "minority": np.where(y, 6, 1),
        "resampled": 1 + y * rng.poisson(5, 600),
        "both": 3 * (1 + y * rng.poisson(5, 600)),
    }[copying]
    rows = rng.permutation(np.repeat(np.arange(600), counts))
    most = fit(X, y).rules_.size + 3
    assert fit(take(X, rows), y[rows]).rules_.size <= most
    assert fit(X, y, counts).rules_.size <= most


@pytest.mark.parametrize("voting", [True, False])
def test_a_copied_table_gives_the_same_rules_and_counts_its_rows(voting):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(400, 4))
    y, rows = X[:, 0] + X[:, 1] + rng.normal(size=400) > 0, np.tile(np.arange(400), 4)
    once = fit(X, y, voting=voting, min_rows=10).rules_
    copied = fit(X[rows], y[rows], voting=voting, min_rows=40).rules_
    assert len(once) > 0
    assert [(r.conditions, r.points, 4 * r.covered, 4 * r.errors) for r in once] == [
        (r.conditions, r.points, r.covered, r.errors) for r in copied
    ]
    assert copied.class_totals == tuple(4 * total for total in once.class_totals)


def test_the_factor_ignores_the_order_of_rows_the_backend_and_the_grouping():
    rng = np.random.default_rng(4)
    X, y = noise("table", rng, 2000), rng.random(2000) < 0.2
    counts = 1 + y * rng.poisson(3, 2000)
    rows = rng.permutation(np.repeat(np.arange(2000), counts))
    found = {factor(X[rows], y[rows], backend=name) for name in ("numpy", "numba")}
    assert found == {factor(X, y, counts)}
    assert found.pop() == pytest.approx(counts.sum() / (counts**2).sum(), rel=0.1)


def test_some_duplicates_and_one_common_template_change_nothing():
    rng = np.random.default_rng(5)
    X, y = noise("text", rng, 300), rng.random(300) < 0.3
    for extra in (rng.integers(0, 300, 60), np.zeros(2000, int)):
        rows = np.r_[np.arange(300), extra]
        assert factor(take(X, rows), y[rows]) == 1


@pytest.mark.parametrize("least", [1, 30, 1000])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_frequency_table_learns_like_its_rows(least, class_weight):
    rng = np.random.default_rng(6)
    cells = pd.MultiIndex.from_product([list("abcde"), list("fgh"), [0, 1]]).to_frame(index=False)
    X, y = cells[[0, 1]].set_axis(["dept", "site"], axis=1), cells[2].to_numpy()
    counts = rng.integers(least, least + 300, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    grouped = fit(X, y, counts, class_weight=class_weight)
    written = fit(X.iloc[rows], y[rows], class_weight=class_weight)
    assert len(written.rules_) > 0
    assert grouped.predict_proba(X) == pytest.approx(written.predict_proba(X), abs=0.03)
    assert grouped.rules_.class_totals == pytest.approx(written.rules_.class_totals, rel=1e-3)


@pytest.mark.parametrize("survey", SURVEYS)
@pytest.mark.parametrize("seed", range(2))
def test_survey_weights_on_noise_give_next_to_no_rules(survey, seed):
    rng = np.random.default_rng(seed)
    X, y = noise("table", rng, 1000), rng.random(1000) < 0.4
    assert fit(X, y, SURVEYS[survey](rng, 1000)).rules_.size <= 3


@pytest.mark.parametrize("shape", [(30, 1), (200, 1), (1000, 2), (100, 3)])
def test_survey_weights_on_few_measurements_are_no_counts(shape):
    for rng in map(np.random.default_rng, range(10)):
        weights = SURVEYS["narrow"](rng, shape[0])
        assert factor(rng.normal(size=shape), rng.random(shape[0]) < 0.5, weights) == 1


@pytest.mark.parametrize("Learner", [RuleClassifier, RipperClassifier])
@pytest.mark.parametrize("heavy", [[3000], [100], [1e6], [500, 2000, 777.7, 9000]])
def test_a_few_heavy_rows_do_not_hide_the_others(Learner, heavy):
    X = np.random.default_rng(7).random((1000, 2))
    weights = np.r_[heavy, np.ones(1000 - len(heavy))]
    assert Learner().fit(X, X[:, 0] > 0.5, weights).score(X, X[:, 0] > 0.5) >= 0.95


def test_weights_that_balance_a_rare_class_are_no_outliers():
    rng = np.random.default_rng(8)
    X, y = noise("table", rng, 5000), np.arange(5000) < 10
    assert fit(X, y, np.where(y, 499, 1)).rules_.size <= 3


@pytest.mark.parametrize(("n_values", "n_columns"), [(2, 12), (5, 4), (5, 8)])
def test_an_oversampled_class_of_plain_rows_is_not_memorised(n_values, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, n_values, (1000, n_columns)), rng.random(1000) < 0.05
    rows = np.r_[np.arange(1000), rng.choice(np.flatnonzero(y), 900)]
    assert fit(X[rows], y[rows]).rules_.size <= 12


@pytest.mark.parametrize("as_weights", [False, True])
def test_a_resampled_questionnaire_is_not_memorised(as_weights):
    rng = np.random.default_rng(0)
    X, y, counts = rng.integers(0, 5, (400, 8)), rng.random(400) < 0.5, rng.poisson(6, 400)
    rows = np.repeat(np.arange(400), counts)
    assert (fit(X, y, counts) if as_weights else fit(X[rows], y[rows])).rules_.size <= 12


@pytest.mark.parametrize("n_columns", [4, 8])
def test_a_small_grid_that_was_copied_whole_is_not_memorised(n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (400, n_columns)), rng.random(400) < 0.5
    assert fit(np.tile(X, (5, 1)), np.tile(y, 5)).rules_.size <= 12
