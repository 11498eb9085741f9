import datetime
import pickle
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.errors import InputError
from gpurules.rule_set import RuleSet
from gpurules.rules import Condition, Rule
from gpurules.rules.conditions import Interval
from gpurules.rules.schema import Column, Schema
from gpurules.rules.tokeniser import Tokeniser
from gpurules.rules.validation import check_term
from tests.rules.models import AWKWARD, rule_sets


@settings(max_examples=150)
@given(rule_sets())
def test_printed_rules_read_back_equal(model):
    text = str(model)
    again = RuleSet.parse(text)
    assert again == model
    assert list(map(type, again.classes)) == list(map(type, model.classes))
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.parametrize("text", AWKWARD)
def test_awkward_text_survives_in_every_place(text):
    model = RuleSet(
        rules=(Rule((Condition(text, "==", text),), text),),
        defaults=(Rule((), text),),
        classes=(text,),
        schema=Schema("columns", (Column(text, "category"),)),
        target=text,
    )
    assert RuleSet.parse(str(model)) == model
    without_settings = RuleSet.parse(str(model).split("\n\n")[0])
    assert without_settings.rules == model.rules


@pytest.mark.parametrize(
    ("thing", "text"),
    [
        (Condition("don't", "absent"), "NOT don't"),
        (Condition("free gift", "present", column="review"), 'review HAS "free gift"'),
        (Condition("and", "present"), '"and"'),
        (Condition("age", "missing"), "age IS MISSING"),
        (Condition("size", "<=", 2.0), "size <= 2"),
        (Condition("zip", "==", "007"), 'zip == "007"'),
        (Condition("size", "!=", Interval(1.5, float("inf"))), "size NOT IN (1.5, inf]"),
        (Condition("day", ">", datetime.datetime(2020, 1, 31)), "day > 2020-01-31"),
        (Condition("\x1b\u202e", "present"), r'"\u001b\u202e"'),
        (Rule((Condition("c++", "present"),), "東京", points=-3), "c++ => 東京 -3"),
        (Rule((), "True", 120, 3), 'OTHERWISE => "True"  (covers 120, errors 3)'),
        (Rule((), 1, 5, 2.5, 0, ((2, 2.5),)), "OTHERWISE => 1  (covers 5, errors 2.5: 2 2.5)"),
    ],
)
def test_spelling(thing, text):
    assert str(thing) == text


def test_the_stock_stop_list_is_shown_by_name():
    model = RuleSet.parse("bike => x\nOTHERWISE => y\ntokeniser: english stop words")
    assert "the" in model.schema.tokeniser.stop_words
    assert str(model).endswith("tokeniser: analyzer word, lower case, english stop words")
    assert repr(model) == "<RuleSet rules=1 classes=2 decision=first>"


def test_rules_as_people_type_them():
    typed = '\ufeff# mine\r\n\r\n bike and not "free gift"=>x # why\r\n\totherwise => y\r\n'
    model = RuleSet.parse(typed)
    assert model == RuleSet.parse('bike AND NOT "free gift" => x\nOTHERWISE => y')
    assert model.schema == Schema("text", tokeniser=Tokeniser())


@pytest.mark.parametrize("analyzer", ["word", "alphanumeric"])
@pytest.mark.parametrize("lowercase", [True, False])
def test_every_word_that_the_tokeniser_finds_is_accepted(lowercase, analyzer):
    tokeniser = Tokeniser(lowercase, analyzer=analyzer)
    terms = set(tokeniser.words(" ".join(f"a{c} J{c}" for c in map(chr, range(0x3100)))))
    assert len(terms) > 10_000
    for term in terms:
        check_term(term, tokeniser)


def test_column_types_are_inferred():
    model = RuleSet.parse(
        "size > 1 AND grade = 1 AND zip == 007 AND ok == true AND day <= 2020-01-31 => 1\n"
        "grade == A AND review HAS refund AND urgent => 1\nOTHERWISE => 0"
    )
    assert [column.type for column in model.schema.columns] == [
        *["number", "category", "category", "boolean", "date", "text", "flag"]
    ]
    assert [c.value for c in model[0].conditions[:4]] == [1.0, 1.0, "007", True]


@pytest.mark.parametrize(
    ("text", "decision", "classes"),
    [
        ("aa => 7\nOTHERWISE => 007", "first", ("007", "7")),
        ("aa => 7\nOTHERWISE => -1", "first", (-1, 7)),
        ("aa => 7\nOTHERWISE => 0.5", "first", (0.5, 7.0)),
        ("aa => true\nOTHERWISE => False", "first", (False, True)),
        ('aa => 7\nOTHERWISE => 8\nclasses: "8", "7"', "first", ("7", "8")),
        ("aa => y +1\nbb => x -2", "vote", ("x", "y")),
        ("aa => y\nbb => x\nlabels: lists", "any", ("x", "y")),
    ],
)
def test_decision_and_classes_are_inferred(text, decision, classes):
    model = RuleSet.parse(text)
    assert (model.decision, repr(model.classes)) == (decision, repr(classes))


def test_totals_follow_classes_written_out_of_order():
    model = RuleSet.parse("OTHERWISE => b\nclasses: b, a\nclass totals: 9, 1")
    assert (model.classes, model.class_totals) == (("a", "b"), (1, 9))


@pytest.mark.parametrize(
    ("line", "setting", "cause"),
    [
        ("Bike => x", "", 'write "bike"'),
        ("c++ => x", "", "can never match"),
        ("cafe\u0301 => x", "", "NFC"),
        ("the => x", "tokeniser: english stop words", '"the" is a stop word'),
        ("a => x", "tokeniser: analyzer alphanumeric", "two or more"),
        ("free gift => x", "", "needs double quotes"),
        ("sise > 1 => x", "columns: size number", 'unknown column "sise"'),
        ("size > 1 => x", "columns: size category", "does not suit the category column"),
        ("size > big => x", "", "does not suit a number column"),
        ("size > 1 => x", "input: text", "the input is text"),
        ("size >= 1 => x", "", "<= and >"),
        ("size IN (2, 1] => x", "", "does not suit"),
        ("day > 2020-02-30 => x", "", "not a valid date"),
        ("odor == 'foul' => x", "", "straight double quotes"),
        ("odor == “foul” => x", "", "straight double quotes"),
        ("odor == fo\u200bul => x", "", "invisible"),
        ("NOT odor == foul => x", "", "opposite comparison"),
        ('"bike => x', "", "never closed"),
        ("aa OR bb => x", "", "no OR"),
        ("bike => z", "classes: x, y", 'label "z"'),
        ("bike => x (covers 1, errors 2)", "", "more errors"),
        ("bike => x +1", "decision: first", "points count only"),
        ("bike => x", "decision: vote", "needs points"),
        ("bike -> x", "", '"bike -> x" is neither a rule'),
        ("bike => x 3", "", "points with their sign"),
        ("bike => x + 3", "", "such as +3 or -3"),
        ("bike => x \u22123", "", "such as +3 or -3"),
        ("bike => NOT x", "", "negative points"),
        ("odor <> foul => x", "", "written !="),
        ("size ≥ 1 => x", "", "<= and >"),
        ("age IS NOT MISSING => x", "", "no IS NOT"),
        ("scale: 0", "", '"scale" must be a number from 1e-09 to'),
        ("decision: best", "", "first, any, vote or sum"),
        ("columns: size colour", "", "must be one of"),
        pytest.param("aa AND " * 1000 + "aa => x", "", "number of conditions", id="conditions"),
        pytest.param("a" * 1_000_001, "", "at most", id="long-line"),
    ],
)
def test_an_error_names_the_line_and_the_cause(line, setting, cause):
    with pytest.raises(InputError, match=f"^line 2: .*{re.escape(cause)}"):
        RuleSet.parse(f"# comment\n{line}\nOTHERWISE => y\n{setting}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "no rules"),
        ("bike => x", "line 1: .*OTHERWISE"),
        ("OTHERWISE => y\nbike => x", "line 2: no row gets past"),
        ("bike => x +1\nOTHERWISE => y +1", "line 2: .*START"),
        ("START => x +1\nSTART => x +2", "line 2: .*on line 1"),
        ("START => x +1\nscale: 1\nscale: 2", "line 3: .*already set"),
    ],
)
def test_defaults_and_settings_are_checked(text, message):
    with pytest.raises(InputError, match=message):
        RuleSet.parse(text)


@settings(max_examples=60)
@given(rule_sets(), st.randoms(use_true_random=True))
def test_damaged_text_is_refused_or_is_another_valid_model(model, random):
    for _ in range(15):
        pieces = re.split(r"(\s)", str(model))
        at = random.randrange(len(pieces))
        pieces[at : at + random.randint(0, 3)] = [random.choice(AWKWARD + pieces)]
        try:
            other = RuleSet.parse("".join(pieces))
        except InputError as error:
            message = str(error)
        else:
            assert RuleSet.parse(str(other)) == other
            continue
        assert message.isprintable()


def test_a_number_may_end_in_its_point():
    model = RuleSet.parse("size == 2. => x\nOTHERWISE => y")
    assert model == RuleSet.parse("size == 2 => x\nOTHERWISE => y")


def test_a_column_that_the_data_lacks_is_named_with_its_line():
    model = RuleSet.parse("size > 1 => x\n\nsize > 0 AND odr == foul => x\nOTHERWISE => y")
    for rules in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(InputError, match=r"'odr' \(line 3 of the rules\)"):
            rules.predict(pl.DataFrame({"size": [1], "odor": ["foul"]}))


def test_long_codes_are_not_compared_as_rounded_numbers():
    model = RuleSet.parse(f'code == "{2**53}" => x\nOTHERWISE => y')
    table = pl.DataFrame({"code": [2**53, 2**53 + 1]})
    assert model.predict(table.cast(pl.String)).tolist() == ["x", "y"]
    with pytest.raises(InputError, match=r"'code' holds numbers.*as text"):
        model.predict(table)
