"""Users' names, values and labels stay text, or are refused."""

import polars as pl
import pytest

from gpurules import InputError
from gpurules.rules import Condition, Rule
from gpurules.rules.schema import Column, Schema
from tests.export.models import ANY, model, only

FIRST, VOTE = ("first", "single"), ("vote", "single")
ORDINARY = [
    *[
        "don't",
        "c++",
        "AND",
        "TO",
        "150p",
        "free gift",
        "a,b",
        "[x]",
        "東京",
        "😀",
        "select",
        "true",
    ],
    *['say "hi"', "`tick`", "'); SELECT 1; --", "/ 100%s ?", "back\\slash\\", "\\u0041", "$1 {x}"],
    *["</script>", "]]>&amp;", "[bold]", "=1+1", "-a:b^2~", "(a||b)&&!c", '"""', "two  spaces"],
    *["line\nbreak\r", "\ttab", "\u202eabc\u2028", "\u3000wide", "\U000e0041", "prediction", "a.b"],
]
CONTROLS = ["\x1b[2J", "bell\x07"]


def named(names, values, labels, form=FIRST):
    """Rule n tests column n for value n, and row n is the only one to meet it."""
    points = int(form[0] == "vote")
    triples = list(zip(names, values, labels, strict=True))
    rules = [Rule((Condition(name, "==", v),), label, points=points) for name, v, label in triples]
    schema = Schema("columns", tuple(Column(name, "category") for name in names))
    return model(schema, rules, sorted(labels), form)


def diagonal(names, values):
    cells = [
        [value if i == j else "no" for j in range(len(names))] for i, value in enumerate(values)
    ]
    return pl.DataFrame(dict(zip(names, cells, strict=True)))


@pytest.mark.parametrize("form", [FIRST, ANY, VOTE], ids="-".join)
def test_awkward_text_as_column_value_and_label(engine, form):
    texts = ORDINARY + ([] if engine.name == "pmml" else CONTROLS)
    rules, table = named(texts, texts, texts, form), diagonal(texts, texts)
    if engine.name == "lucene" and form == VOTE:
        engine.refuses(rules, table, "these rules vote")
    else:
        assert engine.check(rules, table) == [[text] if form == ANY else text for text in texts]


@pytest.mark.parametrize("value", ["*", "a*", "a\0b", "\x1b"], ids=ascii)
def test_values_that_not_every_engine_can_hold(engine, value):
    rules = named(["x"], [value], ["yes"], ANY)
    table = pl.DataFrame({"x": [value, "a", "ab"]})
    if engine.name == "pmml" and not value.isprintable():
        engine.refuses(rules, table, "XML cannot hold")
    elif engine.name == "postgresql" and "\0" in value:
        engine.refuses(rules, table, "NUL")
    else:
        assert engine.check(rules, table) == [["yes"], [], []]


def test_names_that_differ_only_in_case(engine):
    rules, table = named(["Size", "size"], "ab", "pq"), diagonal(["Size", "size"], "ab")
    if engine.name in ("duckdb", "sqlite"):
        engine.refuses(rules, table, "for the same column")
    else:
        assert engine.check(rules, table) == ["p", "q"]


@only("duckdb", "sqlite", "postgresql", "python")
def test_a_column_that_is_not_there_is_an_error(engine):
    with pytest.raises(Exception, match="colour"):
        engine.run(named(["colour"], ["red"], ["yes"]), pl.DataFrame({"x": ["red"]}))


def test_values_put_no_control_character_into_an_export():
    texts = [text for text in ORDINARY + CONTROLS if not text.isprintable()]
    rules = named([f"x{n}" for n in range(len(texts))], texts, texts)
    sources = [rules.to_sql(dialect) for dialect in ("duckdb", "postgresql", "sqlite")]
    for source in [*sources, rules.to_python(), *rules.to_lucene().values()]:
        assert source.replace("\n", "").isprintable()


EXPORTS = {
    "duckdb": lambda rules: rules.to_sql("duckdb"),
    "postgresql": lambda rules: rules.to_sql("postgresql"),
    "sqlite": lambda rules: rules.to_sql("sqlite"),
    "pmml": lambda rules: rules.to_pmml(),
    "lucene": lambda rules: rules.to_lucene(),
    "elasticsearch": lambda rules: rules.to_elasticsearch(),
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize(
    ("name", "value"), [("", "a"), ("\ud800", "a"), ("x", "\ud800")], ids=ascii
)
def test_what_no_other_system_can_hold_is_refused(export, name, value):
    with pytest.raises(InputError, match="cannot export to"):
        export(named([name], [value], ["yes"], ANY))


@pytest.mark.parametrize(
    ("form", "names", "label", "reason"),
    [
        ("postgresql", ["a" * 63 + "1", "a" * 63 + "2"], 0, "for the same column"),
        ("sqlite", ["a", "b"], 2**63, "64-bit"),
        ("pmml", ["a", "b"], 2**31, "32 bits"),
        ("elasticsearch", ["a*", "b"], 0, "name of a field"),
        ("elasticsearch", ["a.b", "a.b.c.d"], 0, '"a.b.c.d" for a part of column "a.b"'),
        ("elasticsearch", ["a", "_source"], 0, 'reserves the field "_source"'),
        ("elasticsearch", ["a", "_id.part"], 0, 'reserves the field "_id"'),
        ("lucene", ["a.", "b"], 0, "name of a field"),
    ],
)
def test_the_limits_of_one_engine(form, names, label, reason):
    with pytest.raises(InputError, match=reason):
        EXPORTS[form](named(names, "ab", [label, label + 1]))
