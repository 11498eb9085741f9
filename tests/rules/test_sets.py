"""Sets of categories, terms, substrings and matrix columns, from rule text to a fit."""

import random

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from gpurules import Condition, InputError, RuleClassifier, RuleSet
from gpurules.backends.arrays.matrix import ItemSet
from gpurules.evaluation import report_html
from gpurules.rules.conditions import Substring
from gpurules.rules.schema import Column, Schema
from gpurules.rules.tokeniser import Tokeniser
from tests.cuda import fake_cupy
from tests.encoding.helpers import dense, fit, truth

MAKES = ["Honda", "Toyota", "a*", "%", "_", "{x, y}", "7"]
WORDS = ["bad", "badly", "not", "good", "好", "吃"]
TERMS = ["bad", "bad*", "not good", "好吃", "好", "absent"]
SUBSTRINGS = ["adl", "t g", "好 吃", "*"]
rng = random.Random(0)
TABLE = pd.DataFrame(
    {
        "make": rng.choices([*MAKES, None], k=70),
        "size": rng.choices([1, 2, 3, None], k=70),
        "note": [None, *(" ".join(rng.choices(WORDS, k=3)) for _ in range(69))],
        "f": rng.choices([0, 1, None], k=70),
        "g": rng.choices([0, 2, None], k=70),
    }
)
TYPES = {"make": "category", "size": "number", "note": "text", "f": "flag", "g": "flag"}
SCHEMA = Schema("columns", tuple(map(Column, TYPES, TYPES.values())), tokeniser=Tokeniser())


def sets_of(members, ops, feature="", column=None):
    values = st.lists(st.sampled_from(members), min_size=1, max_size=4).map(tuple)
    return st.builds(Condition, st.just(feature), st.sampled_from(ops), values, st.just(column))


IN, ANY = ["in", "not in"], ["any of", "none of"]
sets = st.one_of(
    sets_of([*MAKES, "unseen"], IN, "make"),
    sets_of([1.0, 2.0, 9.0], IN, "size"),
    sets_of(TERMS, ANY, column="note"),
    sets_of(list(map(Substring, SUBSTRINGS)), ANY, column="note"),
    sets_of(["f", "g"], ANY),
)


def by_hand(c, row):
    if c.op in IN:
        return pd.notna(row[c.feature]) and (row[c.feature] in c.value) == (c.op == "in")
    if c.column is None:  # NaN is neither above 0 nor equal to it.
        cells = [row[name] for name in c.value]
        return any(x > 0 for x in cells) if c.op == "any of" else all(x == 0 for x in cells)
    text = row["note"] if pd.notna(row["note"]) else ""
    spaced = [f" {term.replace('好吃', '好 吃')} ".replace("* ", "") for term in c.value]
    wanted = c.value if isinstance(c.value[0], Substring) else spaced
    haystack = text if wanted is c.value else f" {text} "
    return any(term in haystack for term in wanted) == (c.op == "any of")


@given(st.lists(sets, min_size=1, max_size=5))
def test_a_set_holds_where_a_reader_would_say(conditions):
    rows = TABLE.to_dict("records")
    assert truth(TABLE, SCHEMA, conditions) == [[by_hand(c, r) for r in rows] for c in conditions]


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("make IN {Honda, Toyota}", Condition("make", "in", ("Honda", "Toyota"))),
        ('make NOT IN {"{x}", "7", a*, %}', Condition("make", "not in", ("{x}", "7", "a*", "%"))),
        ('ANY OF {bad*, "not good", 好吃}', Condition("", "any of", ("bad*", "not good", "好吃"))),
        ('note HAS NONE OF {"!", 7}', Condition("", "none of", ("!", "7"), "note")),
        ("ANY HAS ANY OF {any, of}", Condition("", "any of", ("any", "of"), "ANY")),
        ('CONTAINS "GATTACA"', Condition(Substring("GATTACA"), "present")),
        ('NOT CONTAINS CONTAINS "a*"', Condition(Substring("a*"), "absent", None, "CONTAINS")),
        ('CONTAINS NONE OF {"a", " "}', Condition("", "none of", tuple(map(Substring, "a ")))),
        ("refund*", Condition("refund*", "present")),
    ],
)
def test_spelling(text, condition):
    assert RuleSet.parse(f"{text} => x\nOTHERWISE => y")[0].conditions == (condition,)
    assert str(condition) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("make IN {}", "expected a value"),
        ("make IN {a b}", "a comma or"),
        ("make IN (a, b)", "or a set, such as"),
        ("NOT make IN {a}", "opposite comparison"),
        ("ANY OF {bad, Worst}", 'write "worst"'),
        ("ANY OF {bad, *}", "a prefix is"),
        ('CONTAINS ""', "it is empty"),
        ('bike AND CONTAINS "GAT"', 'write "gat"'),
        ("size > 1 AND size IN {1, big}", "does not suit"),
        pytest.param("ANY OF {" + "a, " * 10_000 + "a}", "10,000 members", id="long"),
    ],
)
def test_an_error_names_the_line_and_the_cause(text, cause):
    with pytest.raises(InputError, match=f"^line 1: .*{cause}"):
        RuleSet.parse(f"{text} => x\nOTHERWISE => y")


def test_size_counts_each_member():
    rules = RuleSet.parse("ANY OF {a, b, c} AND NOT d => x\nNONE OF {e, f} => x\nOTHERWISE => y")
    assert (len(rules), rules.size) == (2, 6)


def test_an_explanation_names_only_the_members_that_the_row_has():
    rules = RuleSet.parse("ANY OF {bad, worst} AND NONE OF {great, best} => x\nOTHERWISE => y")
    documents = [""] * 65 + ["the worst", "bad, at best"]
    *_, matched, blocked = rules.explain(documents)
    assert (matched.prediction, matched.words) == ("x", ["worst"])
    assert [list(map(str, block.by)) for block in blocked.blocked] == [["best"]]
    assert 'class="failed">NONE OF {great, best}' in report_html(rules, documents[-2:], ["x", "x"])


def test_a_report_shows_the_columns_of_a_set():
    rules = RuleSet.parse("ANY OF {f, g} AND make NOT IN {Honda, _} => x\nOTHERWISE => y")
    assert "make NOT IN {Honda, _}" in report_html(rules, TABLE, ["x", "y"] * 35)


def test_matrices_on_the_host_and_on_a_gpu():
    rules = RuleSet.parse("ANY OF {x0, x1, x2} AND NONE OF {x3, x4} => 1\nOTHERWISE => 0")
    X = (np.random.default_rng(0).random((130, 5)) < 0.3).astype(np.float32)
    expected = (X[:, :3].any(axis=1) & ~X[:, 3:].any(axis=1)).tolist()
    sparse = scipy.sparse.csr_matrix(X)
    assert rules.predict(X).tolist() == rules.predict(sparse).tolist() == expected
    with fake_cupy.installed():
        for on_gpu in (fake_cupy.cupy_array(X), fake_cupy.csr_matrix(sparse)):
            assert rules.predict(on_gpu).get().tolist() == expected


def test_dask_collections():
    rules = RuleSet.parse("make IN {Honda, _} AND note HAS NONE OF {bad*, 好} => x\nOTHERWISE => y")
    lazy = rules.predict(dask.dataframe.from_pandas(TABLE, npartitions=3))
    assert lazy.compute(scheduler="synchronous").tolist() == rules.predict(TABLE).tolist()
    assert set(rules.predict(TABLE)) == {"x", "y"}


def test_a_set_as_an_initial_rule_is_kept_and_counted():
    y = TABLE["make"].isin(["Honda", "%"])
    given = "make IN {Honda, %} => True"
    model = RuleClassifier(backend="numpy", voting=False, initial_rules=given).fit(TABLE, y)
    assert str(model.rules_[0]) == f"{given}  (covers {y.sum()}, errors 0)"
    with pytest.raises(InputError, match="no column 'h'"):
        RuleClassifier(initial_rules="ANY OF {f, h} => True").fit(TABLE, y)


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize("kind", ["categories", "documents", "matrix"])
def test_a_set_of_items_is_named_for_the_rows_that_it_covers(kind, negated):
    X = {
        "categories": TABLE[["make"]],
        "documents": TABLE["note"],
        "matrix": scipy.sparse.csr_matrix(np.eye(6)),
    }[kind]
    encoded = fit(X)
    has, condition = dense(encoded), encoded.condition(ItemSet((0, 2, 3), negated))
    known = TABLE["make"].notna().to_numpy() if kind == "categories" else True
    expected = known & (has[:, [0, 2, 3]].any(axis=1) != negated)
    assert condition.op == (IN if kind == "categories" else ANY)[negated]
    assert truth(X, encoded.schema([condition]), [condition]) == [expected.tolist()]
