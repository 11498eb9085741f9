import base64
import hashlib
import re

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gpurules import RuleSet
from gpurules.evaluation import report_html
from gpurules.evaluation.pages.charts import Curve
from gpurules.evaluation.pages.rendering import render
from gpurules.evaluation.pages.report import LARGEST_MATRIX
from gpurules.printable import printable
from gpurules.rules.spelling import quote
from tests.evaluation.pages import HOSTILE, Page
from tests.evaluation.test_explanation import ANNOTATED
from tests.evaluation.test_rule_scoring import MODEL, X, Y, labelled_rows
from tests.rules.test_predict import models


@pytest.fixture(scope="module")
def page():
    return Page(report_html(MODEL, X, Y))


def test_the_page_holds_the_figures(page):
    assert page.texts("dd")[:2] == ["60.0%", "3 of 5 rows"]
    rows = page.rows()
    assert ["cycles", "50.0%", "100.0%", "66.7%", "0.875", "1"] in rows
    assert ["motors", "1", "1", "1"] in rows
    second = "bikeRight on 1\n100%honda bikeRow 3"
    assert ["2", second, "motors", "3", "1", "0", "100.0%", "+7.20873"] in rows
    assert page.texts("li")[:2] == ["100%my bikeRow 1", "100%a bikeRow 2 is motors"]
    assert page.texts("h4")[:2] == ["Right on 1", "Wrong on 1"]
    assert page.texts("g")[-3:] == ["0 rules: 28.835", "1 rule: 21.626", "2 rules: 14.417"]
    assert ["1.000", "5", "100.0%", "3", "60.0%", "60.0%"] in rows


@pytest.mark.parametrize(
    ("label", "named", "first"),
    [
        (None, "fraud", ["0.268", "10", "20.0%", "4", "40.0%", "80.0%"]),
        ("ok", "ok", ["0.9525", "40"]),
    ],
)
def test_thresholds_are_for_the_rarer_of_two_labels_or_the_one_named(label, named, first):
    model = RuleSet.parse("late => fraud +2\nSTART => ok +3")
    X, y = ["late"] * 10 + ["prompt"] * 40, ["fraud"] * 4 + ["ok"] * 45 + ["fraud"]
    page = Page(report_html(model, X, y, label=label))
    rows = page.rows()
    head = rows.index(["Threshold", "Alerts", "Of rows", "Right", "Precision", "Recall"])
    assert rows[head + 1][: len(first)] == first
    assert f"for {named}" in page.texts("dd")


def test_a_label_that_no_row_has_gets_no_thresholds():
    assert "Thresholds" not in Page(report_html(MODEL, X, ["other"] * 5, label="cycles")).texts(
        "h2"
    )


def test_examples_mark_matched_and_blocking_words(page):
    *_, wrong, right = page.texts("h3")
    assert (wrong, right) == ("Predicted wrong: 2 of 2 rows", "Predicted right: 3 of 3 rows")
    assert page.texts("mark", "blocking") == ["blocked", "honda"]
    assert set(page.texts("mark", "matched")) == {"matched", "bike"}  # The first is the key.
    assert page.texts("bdi", "failed") == ["NOT honda"]


def marks(page):
    found = (mark for mark in page.find("mark") if "data-points" in mark)
    return [(m["text"], m["data-points"], *m["class"].split()[1:]) for m in found]


def test_marks_follow_their_points_and_a_label_keeps_its_colour():
    model = RuleSet.parse("refund => bad +25\nthe => bad +1\nthanks AND all => ok +8\nscale: 0.1")
    page = Page(
        report_html(model, ["the refund", "thanks all, the end", "hi"], ["bad", "ok", "ok"])
    )
    assert sorted(marks(page)) == [
        ("all", "+4", "pro", "weight2"),
        ("refund", "+25", "con", "weight5"),
        ("thanks", "+4", "pro", "weight2"),
        ("the", "+1", "con", "weight1"),
        ("the", "+1", "con", "weight1"),
    ]
    assert "Row 1predicted bad 93%" in page.texts("header")
    assert "33%thanks all, the endRow 2 is ok" in page.texts("li")


def test_a_wrong_rows_marks_set_the_winner_against_the_true_label():
    model = RuleSet.parse("x > 0 => a +4\nx > 1 => b +3\nz == q => c +1\nx > 2 => c +1")
    page = Page(report_html(model, pl.DataFrame({"x": [5], "z": ["q"]}), ["c"]))
    assert marks(page) == [("5", "+3", "pro", "weight5"), ("q", "+1", "con", "weight3")]
    assert page.texts("div", "key") == ["Points for a for c"]
    assert "Row 1predicted a 67%but is c 9%" in page.texts("header")


def test_of_several_labels_the_marks_are_for_a_mistaken_one():
    model = RuleSet.parse("oil => crude +9\nwheat => grain +2\nrain => grain -3\nlabels: lists")
    page = Page(report_html(model, ["oil, wheat, rain"], [["crude", "grain"]]))
    assert [mark[:3] for mark in marks(page)] == [("wheat", "+2", "pro"), ("rain", "-3", "con")]


def test_a_thousand_rules_make_a_page_of_bounded_size():
    model = RuleSet.parse("\n".join(f"w{k} => {'ab'[k % 2]} +1" for k in range(1000)))
    X = [" ".join(f"w{k}" for k in range(row % 5, 1000, 5)) for row in range(50)]
    markup = report_html(model, X, ["a", "b"] * 25)
    assert markup.count("<small>Row") == 4000
    assert len(markup) < 2_000_000


def test_rules_and_cards_show_comments_and_the_words_behind_prefixes():
    page = Page(report_html(ANNOTATED, ["idiots"], ["bad"]))
    assert page.texts("bdi", "comment") == ["per <legal>"] * 2
    assert page.texts("bdi", "words") == ["idiot, idiots", "joke, joking", "idiot, idiots"]


def test_the_policy_allows_only_the_pages_own_style_and_script(page):
    def source(tag):
        (text,) = page.texts(tag)
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    (policy,) = (meta["content"] for meta in page.find("meta") if "http-equiv" in meta)
    assert dict(part.split(maxsplit=1) for part in policy.split("; ")) == {
        "default-src": "'none'",
        "style-src": source("style"),
        "script-src": source("script"),
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    assert not any({"src", "style"} & set(element) for element in page.elements)


def test_links_and_the_script_find_their_elements(page):
    ids = [element["id"] for element in page.elements if "id" in element]
    wanted = re.findall(r'getElementById\("(.+?)"\)', page.texts("script")[0])
    wanted += [link["href"].removeprefix("#") for link in page.find("a")]
    assert len(wanted) > 5
    assert all(ids.count(name) == 1 for name in wanted)


def test_without_examples_no_row_is_quoted():
    private = [f"{text} confidential" for text in X]
    assert "confidential" in report_html(MODEL, private, Y)
    assert "confidential" not in report_html(MODEL, private, Y, examples=0)


@pytest.mark.parametrize("text", HOSTILE)
def test_text_stays_text(text):
    def written(text):
        name = quote(f"c{text}")
        model = RuleSet.parse(
            f"{name} == {name} AND note HAS bike => {name} +2\n{name} != {name} => a +1"
        )
        X = pl.DataFrame({f"c{text}": [f"c{text}"] * 2, "note": [f"a {text} bike"] * 2})
        return report_html(model, X, [f"c{text}", f"unseen{text}"], title=text)

    markup = written(text)
    page = Page(markup)
    assert page.outline() == Page(written("plain")).outline()
    assert markup.replace("\n", "").isprintable()
    assert page.texts("title") == [printable(text)]
    assert printable(f"a {text} bike".replace("\n", " ")) in page.texts("bdi")


@given(models, st.sampled_from([sparse.coo_array, lambda X: X]))
def test_every_kind_of_model_gets_a_page(model, form):
    X, y, weights = labelled_rows(model, 0)
    page = Page(report_html(model, form(X), y, weights, examples=1))
    assert len(page.find("span", "test")) == len(model) + (model.decision == "first")
    assert ("Confusion matrix" in page.texts("h2")) == (model.label_form == "single")
    assert page.find("article")


@pytest.mark.parametrize("frame", [pl.LazyFrame, pd.DataFrame, pa.table])
def test_any_frame_gives_the_same_page(frame):
    assert report_html(MODEL, frame({"note": X}), Y) == report_html(MODEL, X, Y)


def test_many_labels_get_a_list_of_confusions():
    y = [f"label{k}" for k in range(LARGEST_MATRIX)] + ["label7"]
    page = Page(report_html(RuleSet.parse("OTHERWISE => other\ninput: text"), ["text"] * len(y), y))
    rows = page.rows()
    assert rows[rows.index(["True", "Predicted", "Rows"]) + 1] == ["label7", "other", "2"]


@given(st.lists(st.floats(0, 37), min_size=2, max_size=9), st.sampled_from([1, 700]))
def test_the_curve_stays_in_its_frame(scores, repeats):
    page = Page(render("curve.html", curve=Curve(scores * repeats)))
    points = [float(n) for n in re.split("[ ,]", page.find("polyline")[0]["points"])]
    assert (points[0], points[-2]) == (0, 100)
    assert all(0 <= n <= 100 for n in points)
    assert len(points) <= 1002
    assert 2 <= len(page.find("line")) <= 7


def test_the_model_comes_first_with_each_column_s_steps():
    X = pl.DataFrame({"age": [20, 40, 60, None], "job": ["<b>", "cook", "cook", "cook"]})
    rules = RuleSet.parse('age > 30 => b +4\nage > 50 => a +5\njob == "<b>" => b +1')
    page = Page(report_html(rules.recount(X, [*"abab"]), X, [*"abab"], label="b"))
    assert page.texts("h2")[:2] == ["Columns", "Rules"]
    assert page.texts("figcaption") == ["age", "job"]
    assert page.texts("text", "tick") == ["30", "50", "missing"]
    heights = [float(line["y1"][:-1]) for line in page.find("line", "tread")]
    assert heights == [80, 0, 100, 80]
    assert ["(30, 50]", "", "+4", "25.0%", "100.0%"] in page.rows()
    assert ["any other", "", "+0", "75.0%", "66.7%"] in page.rows()
