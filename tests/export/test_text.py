"""The tokeniser, as each engine repeats it."""

import random
import sys
import unicodedata

import polars as pl
import pytest

from gpurules import RuleSet
from gpurules.encoding.tokeniser import tokenise
from gpurules.rules import Condition, Rule
from gpurules.rules.schema import Schema
from gpurules.rules.tokeniser import Tokeniser
from tests.export.models import each_alone, every_decision, model, only, schema_of, varied

with_text = only("python", "duckdb", "postgresql", "lucene", "elasticsearch")

DOCUMENTS = [
    *[None, "", " ", "a b c", "the", "Bike", "bikes, BIKE!", "motorbike", "bike_shed 150p 007"],
    *[
        "free gift",
        "Free, a GIFT",
        "free THE gift",
        "free\nof the\tgift",
        "gift free",
        "free x2 gift",
    ],
    *[
        "don't c++ AND or",
        "café",
        "cafe\u0301 CAFE\u0301 noir",
        "cafe",
        "東京 タワー",
        "हिन्दी भाषा",
    ],
    *[
        "ΟΔΟΣ",
        "ΟΔΟΣ.ΚΑΙ",
        "Α.Σ1 1Σ ΣΣ ΑΣΣ",
        "οδοσ ΟΔΟΣ'",
        "ΟΔΟ\u0301Σ\u0301 ΚΑΙ",
        "İ",
        "İZMİR ızmır",
    ],
    *[
        "\u212aelvin STRAẞE straße",
        "m² 1½ x³y",
        "a\u200db 😀😀 ⒶⒷ",
        "𐐀𐐁 𐐀the the𐐀",
        "ＡＢ ﬁn",
        "ǅǅ",
    ],
    *["free ÜBER gift", "free ſo gift", "\u1112\u1161\u11ab\u1100\u1173\u11af", "МОСКВА Река"],
]
TOKENISERS = {
    "words": Tokeniser(),
    "case kept": Tokeniser(lowercase=False, stop_words=frozenset({"the", "re:"}), ngrams=2),
    "stop words": Tokeniser.from_parameters(True, ["the", "of", "so", "Über", "και", "a'"], 3),
    "english": Tokeniser.from_parameters(True, "english", 2),
}


def terms_of(tokeniser, documents):
    return tokenise(tokeniser, pl.Series(documents, dtype=pl.String)).terms.to_list()


def every_term_alone(tokeniser, documents):
    terms = [t for t in terms_of(tokeniser, documents) if unicodedata.is_normalized("NFC", t)]
    return each_alone(Schema("text", tokeniser=tokeniser), [Condition(t, "present") for t in terms])


@with_text
@pytest.mark.parametrize("tokeniser", TOKENISERS.values(), ids=TOKENISERS)
def test_the_same_terms(engine, tokeniser):
    engine.check(every_term_alone(tokeniser, DOCUMENTS), pl.DataFrame({"text": DOCUMENTS}))


@with_text
def test_random_documents_of_difficult_characters(engine):
    rng, alphabet = random.Random(0), "ΣΣσςΑaAİi\u0307\u0301'.:\u00b7ʰ\u00ad²_1  \n𐐀"
    documents = ["".join(rng.choices(alphabet, k=7)) for _ in range(80)]
    rules = every_term_alone(Tokeniser(True, frozenset({"aa", "σς"}), 2), documents)
    engine.check(rules, pl.DataFrame({"text": documents}))


@with_text
def test_a_character_of_every_kind_joins_or_parts_words(engine):
    """The first and last of each run of a category, among those in every engine's Unicode."""
    category = unicodedata.ucd_3_2_0.category
    characters = [chr(code) for code in range(1, sys.maxunicode) if code < 0x20000]
    edges = [
        c
        for before, c, after in zip(characters, characters[1:], characters[2:], strict=False)
        if category(c) not in ("Cn", "Cs")
        and not category(before) == category(c) == category(after)
    ]
    terms = [Condition(term, "present") for term in ("00", "ας")]
    rules = each_alone(Schema("text", tokeniser=Tokeniser()), terms)
    # The sigma is final unless the character has case, or lets the letter after it count.
    table = pl.DataFrame({"text": [f"00{c}11 ΑΣ.{c}Α" for c in edges[::2]]})
    assert varied(engine.check(rules, table))


@with_text
@every_decision
def test_rules_that_are_only_negations(engine, form):
    absent = {term: Condition(term, "absent") for term in ("bike", "free gift", "café")}
    points = int(form[0] == "vote")
    rules = [
        Rule((absent["bike"], absent["free gift"]), "b", points=2 * points),
        Rule((absent["café"],), "a", points=points),
    ]
    schema = Schema("text", tokeniser=Tokeniser(ngrams=2))
    rules, table = model(schema, rules, "abc", form), pl.DataFrame({"text": DOCUMENTS})
    if engine.name == "lucene" and form[0] == "vote":
        engine.refuses(rules, table, "these rules vote")
    else:
        assert varied(engine.check(rules, table))


@with_text
def test_text_columns_beside_others(engine):
    # The SQL has names of its own, which must not hide these.
    rules = RuleSet.parse("""
        words HAS bike AND NOT word HAS bike => a
        NOT words HAS "free gift" AND input_1 == red => b
        word HAS gift AND found != red => c
        decision: any
    """)
    colours = (["red", "blue", None] * len(DOCUMENTS))[: len(DOCUMENTS)]
    cells = {"words": DOCUMENTS, "word": DOCUMENTS[3:] + DOCUMENTS[:3]}
    assert varied(engine.check(rules, pl.DataFrame(cells | {"input_1": colours, "found": colours})))


def test_a_missing_text_is_not_an_empty_one(engine):
    rules = each_alone(schema_of(Tokeniser(), note="text"), [Condition("note", "missing")])
    table = pl.DataFrame({"note": [None, "", "!", "some words"]})
    if engine.name == "lucene":
        engine.refuses(rules, table, "cannot tell a missing")
    else:
        assert engine.check(rules, table) == [[0], [], [], []]


@with_text
def test_a_very_long_word_still_parts_its_neighbours(engine):
    rules = RuleSet.parse('"free gift" => a\ngift => b\nOTHERWISE => c')
    table = pl.DataFrame({"text": [f"free {'x' * 40_000} gift", "free gift"]})
    assert engine.check(rules, table) == ["b", "a"]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_sql_tokenises_once(dialect):
    assert every_term_alone(Tokeniser(), DOCUMENTS).to_sql(dialect).count("normalize(") == 1
