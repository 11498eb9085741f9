import datetime
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from gpurules import RuleSet
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding.inputs.documents import Documents
from gpurules.encoding.options import TextOptions
from gpurules.encoding.text.selection import encode_texts
from gpurules.evaluation import explain
from gpurules.evaluation.explaining.excerpts import Request, excerpts
from gpurules.evaluation.explaining.highlighting import Document, excerpt
from gpurules.rules.conditions import Substring
from gpurules.rules.tokeniser import Tokeniser

BITS = [
    "Bike",
    "the",
    "a",
    " ",
    "\n",
    "'",
    ".",
    "İ",
    "ΑΣ",
    "e\u0301",
    "हिंदी",
    "東京",
    "²",
    "_",
    "ß",
    "’",
    "$",
    "bikes",
    *"ﬁ\u00ad\u200b𝐀ｶﾞ",
]
texts = st.lists(st.sampled_from(BITS) | st.text(max_size=2), max_size=25).map("".join)
tokenisers = st.builds(
    Tokeniser,
    st.booleans(),
    st.just(frozenset({"the"})),
    st.sampled_from(["word", "alphanumeric"]),
    st.booleans(),
)
BRACKETS = {"": "{}", "matched": "[{}]", "blocking": "<{}>"}


def bracketed(pieces):
    return "".join(BRACKETS[mark].format(text) for text, mark, _ in pieces)


def shown(rules, X, words=20):
    model = RuleSet.parse(rules)
    requests = [Request.explaining(*pair) for pair in enumerate(explain(model, X))]
    rows = excerpts(model, X, requests, words)
    return [" | ".join(f"{f.name or ''} {bracketed(f.pieces)}".strip() for f in r) for r in rows]


@settings(max_examples=80)
@given(texts, tokenisers)
def test_the_terms_found_are_the_tokenisers_own(text, tokeniser):
    terms = set(
        encode_texts(Documents([text]), np.ones(1), TextOptions(tokeniser, (1, 3)), Hardware())[0]
    )
    asked = terms | {bit for bit in map(tokeniser.fold, BITS) if not tokeniser.why_impossible(bit)}
    document = Document(text, tokeniser)
    spans = {term: list(document.occurrences(term)) for term in asked}
    assert {term for term in asked if spans[term]} == terms
    for term, span in ((one, span) for one in terms for span in spans[one]):
        # The case of a sigma depends on what is outside the span.
        marked = tokeniser.words(document.written[span.start : span.stop])
        assert " ".join(marked).casefold() == " ".join(tokeniser.words_of(term)).casefold()
    whole = "".join(document.written[a:b] for a, b in itertools.pairwise(document.bounds))
    assert whole == document.written


@given(texts, st.integers(1, 5), st.sampled_from(["needle", "nee*", Substring("needle")]))
def test_a_short_excerpt_still_shows_the_term(text, words, term):
    document = Document(f"{text} Needle {text}", Tokeniser())
    assert "[Needle]" in bracketed(excerpt(document, {term: "matched"}, words))


def test_prefixes_scripts_and_substrings_are_marked():
    rules = 'refund* => a\n好吃 => a\n"don\'t" => a\nOTHERWISE => b'
    X = ["İstanbul REFUNDS, prefund", "很好吃啊", "I don’t"]
    assert shown(rules, X) == ["İstanbul [REFUNDS], prefund", "很[好吃]啊", "I [don’t]"]
    genome = "C" * 6000 + "GATTACA" + "T" * 6000
    assert shown('CONTAINS "gattaca" => a\nOTHERWISE => b', [genome], words=2) == [
        "…CCCCCC[GATTACA]TTTTTTTTTTT…"
    ]


def test_marks_stay_in_place_where_folding_changes_the_length():
    rules = """
        ANY OF {fine, "cancel your*", ガス, ❤} => a
        CONTAINS "ice a" => a
        OTHERWISE => b
        tokeniser: fold forms
    """
    X = ["ﬃ İ ﬁne, 𝐟𝐢𝐧𝐞™ x", "\u00ad can\u00adcel ＹＯＵＲＳ!", "ﾊﾟｶﾞｽ ❤️!", "o\u200bﬃce\u00a0ab"]
    assert shown(rules, X) == [
        "ﬃ İ [ﬁne], [𝐟𝐢𝐧𝐞]™ x",
        "\u00ad [can\u00adcel ＹＯＵＲＳ]!",
        "ﾊﾟ[ｶﾞｽ] [❤️]!",
        "o\u200b[ﬃce a]b",
    ]


def test_whole_words_are_marked_as_they_were_written():
    rules = "bike => a\nride AND NOT honda => b\nOTHERWISE => c"
    X = ["My BIKE,\n\nno bikes: a bike", "ride a Honda", "a Honda", None]
    assert shown(rules, X) == [
        "My [BIKE], no bikes: a [bike]",
        "ride a <Honda>",
        "a Honda",
        "(empty)",
    ]


def test_terms_that_overlap_are_one_piece_with_the_points_of_all():
    points = {"you": 1, "you are": 2, "are mad": 4, "so": 8}
    document = Document("You are mad, so you", Tokeniser())
    pieces = excerpt(document, dict.fromkeys(points, "matched"), 9, points)
    assert [(p.text, p.points) for p in pieces if p.mark] == [
        ("You are mad", 7),
        ("so", 8),
        ("you", 1),
    ]


def test_a_phrase_is_marked_across_its_stop_words():
    rules = '"state art" => a\nOTHERWISE => b\nstop words: of, the'
    assert shown(rules, ["The state of the art state"]) == ["The [state of the art] state"]


def test_a_long_document_is_cut_around_its_terms():
    filler = " ".join(f"w{k}" for k in range(1000))
    X = [f"{filler} bike {filler}", filler, "-" * 10**5 + "bike"]
    assert shown("bike => a\nOTHERWISE => b", X, words=4) == [
        "… w998 w999 [bike] w0 w1 …",
        "w0 w1 w2 w3 …",
        "-" * 24 + "… [bike]",
    ]


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_a_table_shows_the_cells_that_were_tested(frame):
    rules = """
        size > 1 AND day <= 2021-01-01 AND ripe == True AND note HAS sweet => a
        odor != foul => b
        OTHERWISE => c
    """
    X = frame(
        {
            "note": ["Sweet enough", "sour", None],
            "odor": ["foul", "none", None],
            "size": [1.5, 0.0, None],
            "day": [datetime.datetime(2020, 1, 31)] * 3,
            "ripe": [True] * 3,
            "secret": ["x"] * 3,
        }
    )
    assert [set(row.split(" | ")) for row in shown(rules, X)] == [
        {"size [1.5]", "day [2020-01-31]", "ripe [True]", "note [Sweet] enough", "odor <foul>"},
        {"size 0", "day 2020-01-31", "ripe True", "note sour", "odor [none]"},
        {"size (missing)", "day 2020-01-31", "ripe True", "note (empty)", "odor (missing)"},
    ]


def test_a_matrix_shows_its_columns():
    rules, X = "x0 => a\nx0 AND NOT x2 => b\nOTHERWISE => c", np.array([[1, 1, 1]])
    assert shown(rules, sparse.csr_array(X)) == ["[x0] | <x2>"]
    assert shown(rules, X) == ["x0 [1] | x2 <1>"]
