"""A regression model's export gives the very float that `predict` does."""

import random

import pytest

from gpurules import InputError, RuleRegressor, RuleSet
from tests.export.models import only, random_table

TABLE = random_table(40, x=[None, *range(10)], kind=["a", "b", None])


@only("duckdb", "sqlite", "postgresql", "pmml", "python")
@pytest.mark.parametrize(
    ("digits", "exponent"), [(3, 0), (4, -3), (2, 4), (14, -7), (9, -30), (3, 40), (3, -300)]
)
def test_amounts_add_up_exactly(engine, digits, exponent):
    rng = random.Random(digits)
    tests = [*(f"x > {cut}" for cut in range(7)), "kind == a AND x <= 4", "x IS MISSING", "START"]
    lines = [f"{test} => {rng.randint(-(10**digits), 10**digits):+}e{exponent}" for test in tests]
    assert len(set(engine.check(RuleSet.parse("\n".join(lines)), TABLE))) > 5


@only("duckdb", "sqlite", "postgresql", "pmml", "python")
def test_a_fitted_model(engine):
    table = random_table(
        150,
        x=[None, *(k / 7 for k in range(20))],
        kind=["a", "b", "c", None],
        note=["red bike", "old red car", "a bike", ""],
    )
    y = table["x"].fill_null(-2) + (table["kind"] == "a").fill_null(False).cast(int) * 3
    texts = ["note"] if engine.name in ("duckdb", "postgresql", "python") else []
    y += table["note"].str.contains("bike").cast(int) * 2
    model = RuleRegressor(backend="numpy", max_size=12, text_columns=texts)
    rules = model.fit(table, y * 0.037).rules_
    assert {column.name for column in rules.schema.columns} == set(table.columns)
    assert len(set(engine.check(rules, table[:60]))) > 10


@only("duckdb", "sqlite", "postgresql", "pmml", "python")
def test_a_start_alone(engine):
    assert set(engine.check(RuleSet.parse("START => 0.3"), TABLE)) == {0.3}


@only("duckdb", "sqlite", "postgresql", "pmml", "python")
def test_reasons_are_what_raises_the_number(engine):
    rules = RuleSet.parse("x > 4 => +2.5\nkind == a => -1\nx <= 2 AND kind == b => +9\nSTART => 1")
    expected = [list(why.reasons) for why in rules.explain(TABLE)]
    assert engine.run(rules, TABLE, output="reasons") == expected
    assert ["x > 4"] in expected


@pytest.mark.parametrize("export", [RuleSet.to_lucene, RuleSet.to_elasticsearch])
def test_a_search_engine_refuses_amounts(export):
    with pytest.raises(InputError, match=r"add up to a number.*Export to SQL, PMML or Python"):
        export(RuleSet.parse("kind == a => +2.5\nSTART => 1"))


@pytest.mark.parametrize("output", ["points", "probability"])
def test_amounts_have_no_scores_in_sql(output):
    with pytest.raises(InputError, match="add up to a number"):
        RuleSet.parse("x > 1 => +2.5\nSTART => 1").to_sql("duckdb", output)
