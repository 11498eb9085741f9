"""The tokeniser, as each engine repeats it."""

import random
import re
import sys
import unicodedata

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from gpurules import RipperClassifier, RuleSet
from gpurules.rules import Condition, Rule
from gpurules.rules.characters import RECENT_CAPITALS
from gpurules.rules.conditions import Substring
from gpurules.rules.schema import Schema
from gpurules.rules.tokeniser import Tokeniser
from tests import mixed_scripts
from tests.export.models import each_alone, every_decision, model, only, schema_of, varied

with_text = only("python", "duckdb", "postgresql", "lucene", "elasticsearch")
EACH = 25
"""How many conditions of each kind are tried at once."""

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
DOCUMENTS += [
    *["Don’t do it! 5% off, $5 or €5?", "do not", "'quoted' rock'n'roll o''clock a’", "it's its"],
    *["这家店不好吃。好，吃！", "iPhone手机の新しいケース", "ไม่อร่อยเลย", "👍🏽 ❤️ 👩\u200d💻 🇫🇷"],
    *["ที่นี่ ที มาก ม่ \u0e48ม", "don`t don´t donʼt don‘t"],
    *["refund REFUNDED, prefund re-fund", "theory thé", "می\u200cخواهم", "a*b * a_b axb 100% {x}"],
    *["a|b <c> =1+1 #tag @you && \\ ^ ~ / -- /* ? ;", 'say "AND" [TO] (NOT)', "GATTACA\ngattaca"],
]
DOCUMENTS += [
    *["ﬁne re\u00adfund ｆｒｅｅ\u00a0𝐆𝐈𝐅𝐓！", "free\u200bgift™ ½…", "cafe\u00ad\u0301 ｶﾞｽ，⼀§"],
    *["ΟΔΟ𝚺 ﻣﺮﺣﺒﺎ ㅋㅠ น้ำ", "\ufeffｔｈｅ ｄｏｎ＇ｔ ａ．ｂ", "\u00ad"],
]
STOP_WORDS = frozenset(["the", "of", "so", "über", "Of", "και", "a'", "it's", "do", "の", "?", "a"])
STOP_WORDS |= {"ม", "ที่"}
TOKENISERS = {
    "default": Tokeniser(),
    "forms folded": Tokeniser(True, frozenset({"the"}), fold_forms=True),
    "case kept": Tokeniser(False, frozenset({"the", "re:", "Of"})),
    "stop words": Tokeniser(True, STOP_WORDS),
    "version 1": Tokeniser(True, frozenset(ENGLISH_STOP_WORDS), "alphanumeric"),
    "version 1, case kept": Tokeniser(False, STOP_WORDS, "alphanumeric"),
    "char": Tokeniser(analyzer="char"),
}
every_tokeniser = pytest.mark.parametrize("tokeniser", TOKENISERS.values(), ids=TOKENISERS)
PIECES = [*"ΣΣσςΑaAİi\u0307\u0301'’'.:\u00b7ʰ\u00ad²_1   \n𐐀好吃のไม่😀\ufe0f\u200d*%{}?!$\\\"|"]
PIECES += [*"‘ʼ´`＇มที\u0e48", "the", "Of", "do", "it's", "και"]
PIECES += [*"ﬁＡ𝚺ｶﾞ，！\u200b\u00a0™"]


def conditions_met(tokeniser, documents):
    """By kind: the words, phrases, prefixes and substrings that the documents have."""
    words, phrases, prefixes, substrings = set(), set(), set(), set()
    for text in filter(None, documents):
        own, folded = tokeniser.words(text), tokeniser.for_substrings().fold(text)
        words.update(own)
        phrases.update(tokeniser.spell(own[k : k + n]) for n in (2, 4) for k in range(len(own) - 1))
        prefixes.update(word[:n] + "*" for word in own for n in (1, 2, 4, 6))
        substrings.update(folded[k : k + n] for n in (1, 3, 7) for k in range(len(folded)))
    return [
        [
            Condition(kind(term), "present")
            for term in sorted(terms)
            if unicodedata.is_normalized("NFC", term)
            and not tokeniser.why_impossible(term, kind is Substring)
        ]
        for kind, terms in ((str, words), (str, phrases), (str, prefixes), (Substring, substrings))
    ]


def check_a_sample(engine, tokeniser, documents):
    rng = random.Random(0)
    kinds = conditions_met(tokeniser, documents)
    sample = [c for own in kinds for c in rng.sample(own, min(EACH, len(own)))]
    sample = [c.opposite() if rng.random() < 0.2 else c for c in sample]
    rules = each_alone(Schema("text", tokeniser=tokeniser), sample)
    return engine.check(rules, pl.DataFrame({"text": documents}))


@with_text
@every_tokeniser
def test_the_same_terms(engine, tokeniser):
    assert varied(check_a_sample(engine, tokeniser, DOCUMENTS))


@with_text
@every_tokeniser
def test_random_documents_of_mixed_scripts(engine, tokeniser):
    rng = random.Random(0)
    documents = ["".join(rng.choices(PIECES, k=9)) for _ in range(80)]
    assert varied(check_a_sample(engine, tokeniser, documents))


@only("python", "duckdb", "postgresql")
@settings(max_examples=10)
@given(documents=mixed_scripts.documents, name=st.sampled_from(list(TOKENISERS)))
def test_any_documents(engine, documents, name):
    if engine.name == "postgresql":
        documents = [text.replace("\0", " ") for text in documents]
    check_a_sample(engine, TOKENISERS[name], [*documents, "one word"])


@only("python", "duckdb", "lucene", "elasticsearch")
def test_text_goes_on_after_a_nul(engine):
    rules = RuleSet.parse('"café noir" AND CONTAINS "é\\u0000n" => a\nOTHERWISE => b')
    table = pl.DataFrame({"text": ["cafe\u0301\0noir", "café noir", "\0"]})
    assert engine.check(rules, table) == ["a", "b", "b"]


@only("python", "duckdb", "postgresql")
def test_the_newest_capitals_do_not_part_a_word(engine):
    rules = RuleSet.parse("ab => a\nOTHERWISE => b")
    table = pl.DataFrame({"text": ["ab", *(f"ab{capital}c" for capital in RECENT_CAPITALS)]})
    assert varied(engine.check(rules, table))


@only("lucene", "elasticsearch")
@pytest.mark.parametrize("letter", ["\ua7c1", next(iter(RECENT_CAPITALS.values()))], ids=ascii)
def test_a_letter_whose_capital_is_newer_than_java_is_refused(engine, letter):
    rules = RuleSet.parse(f'"a{letter}" => a\nOTHERWISE => b')
    engine.refuses(rules, pl.DataFrame({"text": ["a"]}), "may not know the capital")


@with_text
def test_wildcards_and_syntax_in_a_term_stay_text(engine):
    texts = [
        "*",
        "%",
        "_",
        "a*b",
        "a%b",
        "a_b",
        "a?b",
        "axb",
        "{a}",
        "{}",
        "\\",
        "'",
        '"',
        " ",
        ".",
    ]
    terms = [*map(Substring, texts), "%", "_", "?", "a_b", "a b", "a % b", "_*", "%*", "?*", "a_*"]
    rules = each_alone(
        Schema("text", tokeniser=Tokeniser()), [Condition(t, "present") for t in terms]
    )
    labels = engine.check(rules, pl.DataFrame({"text": texts}))
    assert labels[texts.index("axb")] == [texts.index("axb")]


@with_text
def test_sets_of_words_phrases_prefixes_and_substrings(engine):
    rules = RuleSet.parse("""
        ANY OF {refund*, "free gift", 好吃, "don't"} AND NONE OF {re, of*} => a
        CONTAINS ANY OF {"tta", "*"} AND NOT CONTAINS "%" => b
        OTHERWISE => c
    """)
    assert set(engine.check(rules, pl.DataFrame({"text": DOCUMENTS}))) == set("abc")


@with_text
@pytest.mark.parametrize("name", ["default", "stop words", "version 1"])
def test_phrases_that_end_in_a_prefix(engine, name):
    tokeniser = TOKENISERS[name]
    _, phrases, *_ = conditions_met(tokeniser, DOCUMENTS)
    cut = {f"{c.feature[:-n]}*" for c in phrases[::5] for n in (1, 3)}
    cut |= {"free g*", "free the*", "free gift*", "好吃*", "quoted rock'*", "cancel y*", "gi*"}
    terms = [Condition(t, "present") for t in sorted(cut) if not tokeniser.why_impossible(t)]
    rules = each_alone(Schema("text", tokeniser=tokeniser), terms)
    # By default, a search engine tries only the first 50 words that have a prefix.
    many = [" ".join(f"ya{k}" for k in range(1100)), "Cancel yoga", "free theory"]
    table = pl.DataFrame({"text": [*DOCUMENTS, *many]})
    if engine.name == "lucene":
        engine.refuses(rules, table, "ends in a prefix")
    else:
        assert all(engine.check(rules, table)[-2:])


@with_text
def test_a_fitted_model_with_pairs_and_prefixes(engine):
    refunds = [f"refund{end}" for end in ("", "able", "er", "s", "ing", "ed")]
    texts = [*filter(None, DOCUMENTS), *refunds, "not good", "good not"]
    labels = ["yes" if re.search("refund|not good|好吃|!", text) else "no" for text in texts]
    learner = RipperClassifier(ngrams=2, prefixes=True, backend="numpy")
    rules = learner.fit(texts * 6, labels * 6).rules_
    assert "*" in str(rules)
    assert varied(engine.check(rules, pl.DataFrame({"text": DOCUMENTS + texts[-5:]})))


@only("sqlite", "pmml")
@pytest.mark.parametrize("condition", ["bike", "bike*", "好吃", 'CONTAINS "gattaca"'])
def test_an_engine_without_normalisation_refuses_text(engine, condition):
    rules = RuleSet.parse(f"{condition} => a\nOTHERWISE => b")
    engine.refuses(rules, pl.DataFrame({"text": ["bike"]}), "words or substrings")


@with_text
@pytest.mark.parametrize("analyzer", ["word", "alphanumeric"])
def test_a_character_of_every_kind_joins_or_parts_words(engine, analyzer):
    """The first and last of each run of a category, among those in every engine's Unicode."""
    category = unicodedata.ucd_3_2_0.category
    characters = [chr(code) for code in range(1, sys.maxunicode) if code < 0x20000]
    edges = [
        c
        for before, c, after in zip(characters, characters[1:], characters[2:], strict=False)
        if category(c) not in ("Cn", "Cs")
        and not category(before) == category(c) == category(after)
    ]
    terms = [Condition(term, "present") for term in ("00", "00 11", "ας")]
    rules = each_alone(Schema("text", tokeniser=Tokeniser(analyzer=analyzer)), terms)
    # The sigma is final unless the character has case, or lets the letter after it count.
    table = pl.DataFrame({"text": [f"00{c}11 ΑΣ.{c}Α" for c in edges[::2]]})
    assert varied(engine.check(rules, table))


@with_text
def test_every_form_is_folded_or_left_as_the_tokeniser_does(engine):
    """All those in every engine's Unicode. A phrase of many fails if any one of them does."""
    old, tokeniser = unicodedata.ucd_3_2_0, Tokeniser(fold_forms=True)
    known = (c for c in map(chr, range(0xF0000)) if old.category(c) not in ("Cn", "Cs"))
    forms = [c for c in known if old.decomposition(c)[:1] == "<" or old.category(c) == "Cf"]
    texts = [" ".join(f"0{c}1" for c in forms[k : k + 60]) for k in range(0, len(forms), 60)]
    terms = [tokeniser.spell(tokeniser.words(text)) for text in texts]
    terms += [Substring(tokeniser.for_substrings().fold(text)) for text in texts]
    conditions = [Condition(term, "present") for term in terms]
    rules = each_alone(Schema("text", tokeniser=tokeniser), conditions)
    labels = engine.check(rules, pl.DataFrame({"text": texts}))
    assert all({row, row + len(texts)} <= set(found) for row, found in enumerate(labels))


@with_text
@every_decision
def test_rules_that_are_only_negations(engine, form):
    absent = {term: Condition(term, "absent") for term in ("bike", "free gift", "café")}
    points = int(form[0] == "vote")
    rules = [
        Rule((absent["bike"], absent["free gift"]), "b", points=2 * points),
        Rule((absent["café"],), "a", points=points),
    ]
    schema = Schema("text", tokeniser=Tokeniser())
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
        word CONTAINS "e g" AND NOT word HAS x* => d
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


@with_text
def test_a_very_long_word_has_its_prefixes_and_substrings(engine):
    rules = RuleSet.parse(f'{"x" * 999}* => a\nCONTAINS "xy" => b\ny => c\ndecision: any')
    table = pl.DataFrame({"text": ["x" * 40_000 + "y", "x'" * 20_000 + "y", "x" * 998 + " y"]})
    assert engine.check(rules, table) == [["a", "b"], [], ["c"]]


@only("lucene", "elasticsearch")
@pytest.mark.parametrize(
    ("term", "reason"), [("x" * 1000 + "*", "bytes"), ("x" * 8000, "cut")], ids=["prefix", "word"]
)
def test_a_term_too_long_for_an_index_is_refused(engine, term, reason):
    rules = RuleSet.parse(f"{term} => a\nOTHERWISE => b")
    engine.refuses(rules, pl.DataFrame({"text": ["x"]}), reason)


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_sql_tokenises_once(dialect):
    words, phrases, prefixes, _ = conditions_met(Tokeniser(), DOCUMENTS)
    rules = each_alone(Schema("text", tokeniser=Tokeniser()), words + phrases + prefixes)
    assert rules.to_sql(dialect).count("normalize(") == 1
