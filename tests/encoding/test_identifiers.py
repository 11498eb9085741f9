import numpy as np
import pandas as pd
import polars as pl
import pytest

from gpurules import RipperClassifier, RuleWarning
from tests.encoding.helpers import assert_conditions_select_their_items, fit

N = 200
RNG = np.random.default_rng(0)
SORTED_BY_CLASS = np.arange(N) >= 120
SIGNAL = SORTED_BY_CLASS + RNG.normal(0, 0.4, N)
SCATTERED = RNG.choice(10**7, N, replace=False)
WORDS = [f"{a}{b}{c}" for a in "bdfgk" for b in "aeiou" for c in "lmnprs"]


def ignored(name, values):
    return name in fit(pd.DataFrame({name: values, "signal": SIGNAL}), SORTED_BY_CLASS).ignored


@pytest.mark.parametrize(
    "values", [np.arange(N), 5000 - np.arange(N), 1000 + RNG.integers(1, 9, N).cumsum()]
)
def test_a_row_number_is_ignored_whatever_its_name(values, device):
    assert ignored("obs", values)
    assert ignored("obs", np.random.default_rng(0).permutation(values))
    X = np.column_stack([values, SIGNAL])
    assert list(fit(X).ignored) == list(fit(device.upload(X)).ignored) == ["x0"]


@pytest.mark.parametrize(
    "name", ["id", "ID", "PassengerId", "userID", "user_id", "userid", "Unnamed: 0", "Invoice No."]
)
def test_whole_numbers_named_like_an_id_are_ignored(name):
    assert ignored(name, SCATTERED)
    assert ignored(name, np.repeat(SCATTERED[: N // 2], 2).astype(float))
    assert not ignored(name, np.arange(N) % 12)
    assert not ignored(name, SCATTERED / 7)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, SCATTERED) for name in ("paid", "acid", "price index", "人口", "7")],
        ("price", np.sort(SCATTERED)),
        ("mileage", np.sort(SCATTERED[:N] % 10 + 10 * np.arange(N))),
        *[(name, SCATTERED % 500) for name in ("index", "mean NO", "sample number", "ID score")],
        ("rank", RNG.permutation(N)),
        ("year", 1800 + np.arange(N)),
        ("dose", np.arange(N, dtype=float)),
    ],
)
def test_distinct_measurements_survive(name, values):
    assert not ignored(name, values)


def test_an_only_column_is_not_taken_for_a_row_number():
    assert not fit(np.arange(N)[:, None]).ignored


def test_the_estimator_says_what_it_ignored():
    table = pd.DataFrame({"n": np.arange(N), "signal": SIGNAL, "same": 1})
    with pytest.warns(RuleWarning, match=r"^ignored the column 'n', since it numbers the rows$"):
        learner = RipperClassifier().fit(table, SORTED_BY_CLASS)
    assert RipperClassifier(number_columns=["n"]).fit(table, SORTED_BY_CLASS).column_types_["n"]
    assert {c.feature for rule in learner.rules_ for c in rule.conditions} == {"signal"}
    assert learner.ignored_columns_ == {
        "n": "it numbers the rows",
        "same": "it does not tell rows apart",
    }
    assert learner.fit(["a bike"] * 9 + ["a car"] * 9, [0] * 9 + [1] * 9).ignored_columns_ == {}


@pytest.mark.parametrize("repeats", [3, 5])
def test_rare_values_are_kept_only_if_they_bear_on_the_class(repeats):
    value = np.arange(60 * repeats) // repeats
    table = pd.DataFrame({"c": [f"v{k}" for k in value]})
    assert "unrelated" in fit(table, np.random.default_rng(0).random(len(value)) < 0.4).ignored["c"]
    assert not fit(table, value % 2).ignored
    assert not fit(table, value == 7).ignored


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("separator", [" ", ",", " | "])
def test_short_phrases_are_text(separator, dtype):
    phrases = [separator.join(pair) for pair in np.random.default_rng(0).choice(WORDS, (N, 2))]
    table = pl.DataFrame({"c": phrases}, {"c": dtype})
    encoded = fit(table)
    assert encoded.types == {"c": "text"}
    assert_conditions_select_their_items(encoded, table)


@pytest.mark.parametrize("filler", ["No comment", "", " ", "-", None, "none given so far"])
@pytest.mark.parametrize(("length", "repeats"), [(2, 1), (4, 1), (4, 3), (9, 6)])
def test_text_stays_text_however_many_rows_hold_a_filler(filler, length, repeats):
    own = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS, (30, length))]
    own += [f"{WORDS[k]} {WORDS[0]}" for k in range(30) if length == 2]
    assert fit(pd.DataFrame({"c": own * repeats + [filler] * 400})).types == {"c": "text"}


@pytest.mark.parametrize("form", ["order {k}", "{word}-DONOR-{k}", "{word}/{k}.jpg", "{k} {k}"])
def test_codes_with_words_in_them_are_still_identifiers(form):
    assert ignored("c", [form.format(k=k, word=WORDS[k % 3]) for k in range(N)])
