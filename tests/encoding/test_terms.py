"""The arrays and kernels that encode text against the plain definition, over mixed scripts."""

import itertools
import sys
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.encoding import kernels
from gpurules.encoding.text import scanning
from gpurules.encoding.text.keys import KeyTable
from gpurules.encoding.text.options import TextOptions
from gpurules.encoding.text.search import find_terms
from gpurules.encoding.text.selection import Counts, choose, count, encode_texts, possible_prefixes
from gpurules.errors import InputError
from gpurules.rules.characters import RECENT_CAPITALS
from gpurules.rules.tokeniser import Tokeniser
from tests.encoding.helpers import assert_conditions_select_their_items, fit
from tests.mixed_scripts import documents, texts

tokenisers = st.builds(
    Tokeniser,
    st.booleans(),
    st.sampled_from([frozenset(), frozenset({"the", "的", "refund"})]),
    st.sampled_from(["word", "word", "alphanumeric", "char"]),
)


@pytest.fixture(params=["arrays", "compiled"])
def either_way(request, monkeypatch):
    if request.param == "compiled":
        pytest.importorskip("numba")
    monkeypatch.setattr(kernels, "pay_for", lambda size: request.param == "compiled")


both_ways = pytest.mark.usefixtures("either_way")


@st.composite
def options(draw):
    tokeniser = draw(tokenisers)
    ngrams = draw(st.sampled_from([(1, 1), (1, 2), (2, 4), (13, 14)]))
    prefixes = tokeniser.analyzer != "char" and draw(st.booleans())
    return TextOptions(tokeniser, ngrams, prefixes, draw(st.sampled_from([1, 1, 3])))


def words_in(text, tokeniser):
    return tokeniser.fold(text) if tokeniser.analyzer == "char" else tokeniser.words(text)


def defined_terms(texts, copies, options):
    """Each term that a fit should offer, with its rows."""
    tokeniser, (shortest, longest) = options.tokeniser, options.ngrams
    rows = defaultdict(set)
    for row, words in enumerate(words_in(text, tokeniser) for text in texts):
        for n, at in itertools.product([1, *range(shortest, longest + 1)], range(len(words))):
            if at + n <= len(words):
                rows[tuple(words[at : at + n])].add(row)
            if options.prefixes and len(words[at]) >= 4:
                for length in range(4, min(len(words[at]), 20) + 1):
                    rows[words[at][:length]].add(row)
    size = {key: copies[list(own)].sum() for key, own in rows.items()}
    least = max(options.min_df, 1 + (copies.sum() > 20))
    spell = "".join if tokeniser.analyzer == "char" else tokeniser.spell
    terms = {}
    for key, own in rows.items():
        if isinstance(key, str):
            words = [k for k in rows if isinstance(k, tuple) and len(k) == 1]
            rivals = [k for k in words if k[0].startswith(key)]
            rivals += [k for k in rows if isinstance(k, str) and k != key and k.startswith(key)]
            if size[key] >= least and all(size[k] < size[key] for k in rivals):
                terms[key + "*"] = own
        elif len(key) >= shortest and size[key] >= (options.min_df if len(key) == 1 else least):
            terms[spell(key)] = own
    return terms


def rows_of(matrix):
    rows = np.repeat(np.arange(matrix.n_rows), np.diff(matrix.offsets))
    return [set(rows[matrix.items == item].tolist()) for item in range(matrix.n_items)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t do it, 'k?!", ["don't", "do", "it", "k", "?", "!"]),
        ("a $5 (50%) x_1 *** l''a", ["a", "$", "5", "50", "%", "x_1", "l", "a"]),
        ("iPhone手机很好。ラーメン", ["iphone", *"手机很好。ラーメン"]),
        ("ไม่ดี 한국어", ["ไ", "ม่", "ดี", "한국어"]),
        ("ที่ \u0e48 a\u0e48 $\u0e48 ｶﾞ", ["ที่", "a", "$", "ｶﾞ"]),
        ("don‘t donʼt don´t don`t don＇t `code`", ["don't"] * 5 + ["code"]),
        ("½ m²", ["½", "m", "²"]),
        ("❤️you👍🏽 می‌روم", ["❤", "you", "👍", "می‌روم"]),
    ],
)
def test_words(text, words):
    assert Tokeniser().words(text) == words


def test_scripts_without_spaces_are_spelled_without():
    words = ["iphone", "手", "机", "!", "好"]
    assert Tokeniser().spell(words) == "iphone 手机 ! 好"
    assert Tokeniser().words_of("iphone 手机 ! 好") == words
    for term, own in {"ไม่ดี": ["ไ", "ม่", "ดี"], "🇫🇷": ["🇫", "🇷"]}.items():
        assert (Tokeniser().spell(own), Tokeniser().words_of(term)) == (term, own)
    assert Tokeniser(analyzer="alphanumeric").spell(["手机", "很好"]) == "手机 很好"


def test_an_invisible_difference_from_the_term_is_named():
    assert Tokeniser().why_impossible("❤\ufe0f").endswith("without the character U+FE0F")


@both_ways
@pytest.mark.parametrize("analyzer", ["word", "alphanumeric"])
def test_every_character_is_read_as_the_pattern_reads_it(analyzer):
    tokeniser = Tokeniser(analyzer=analyzer)
    codes = [*range(0x3400), *range(0x3400, 0xD800, 97), *range(0xE000, sys.maxunicode, 41)]
    text = " ".join(f"a{character}b ก{character} {character}" for character in map(chr, codes))
    corpus = scanning.scan([text], tokeniser)
    assert [corpus.words[k] for k in corpus.joined().words] == tokeniser.words(text)


def test_lower_case_keeps_a_character_in_its_class():
    """The exports to search engines find words first, and put them in lower case after."""
    classes = scanning._classes("word")
    for capital in set(map(chr, range(0x20000))) - RECENT_CAPITALS.keys():
        assert all(classes[ord(small)] == classes[ord(capital)] for small in capital.lower())


def test_capitals_that_python_may_not_know_are_folded():
    assert Tokeniser().fold("".join(RECENT_CAPITALS)) == "".join(RECENT_CAPITALS.values())


@given(documents, st.booleans())
def test_alphanumeric_words_are_those_of_format_1(texts, lowercase):
    folded = pl.Series(texts, dtype=pl.String).str.normalize("NFC")
    expected = (folded.str.to_lowercase() if lowercase else folded).str.extract_all(r"\w\w+")
    tokeniser = Tokeniser(lowercase, analyzer="alphanumeric")
    assert list(map(tokeniser.words, texts)) == expected.to_list()


@both_ways
@settings(max_examples=150)
@given(documents, options(), st.randoms(use_true_random=False))
def test_a_fit_offers_the_defined_terms(monkeypatch, texts, options, random):
    monkeypatch.setattr(scanning, "CHUNK_CHARACTERS", 150)
    copies = np.array([random.choice([0, 1, 1, 1, 7]) for _ in texts], int)
    vocabulary, matrix = encode_texts(texts, copies, options)
    terms = list(vocabulary)
    assert len(set(terms)) == len(terms)
    assert dict(zip(terms, rows_of(matrix), strict=True)) == defined_terms(texts, copies, options)
    is_char = options.tokeniser.analyzer == "char"
    assert not any(options.tokeniser.why_impossible(term, is_char) for term in terms)


@given(documents.filter(len), options())
def test_prediction_finds_the_rows_that_the_fit_counted(texts, options):
    assert_conditions_select_their_items(fit(texts, text=options), texts)


@both_ways
@given(documents, texts, tokenisers)
def test_any_prefix_phrase_or_substring_is_found(texts, source, tokeniser):
    words, folded = tokeniser.words(source), tokeniser.for_substrings().fold(source)
    starts = {word[:n] for word in words for n in (1, 2, 5, 30)}
    phrases = {tuple(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 9)}
    sought = {f"{start}*": f" {start}" for start in starts}
    sought |= {tokeniser.spell(phrase): f" {' '.join(phrase)} " for phrase in phrases}
    texts = [*texts, source]
    lines = [f" {' '.join(tokeniser.words(text))} " for text in texts]
    expected = [{r for r, line in enumerate(lines) if part in line} for part in sought.values()]
    assert rows_of(find_terms(texts, tokeniser, list(sought))) == expected
    parts = sorted({folded[at : at + n] for at in range(len(folded)) for n in (1, 3, 40)})
    lines = list(map(tokeniser.for_substrings().fold, texts))
    expected = [{r for r, line in enumerate(lines) if part in line} for part in parts]
    assert rows_of(find_terms(texts, tokeniser, parts, substrings=True)) == expected


@both_ways
@given(documents, documents, options())
def test_counts_of_partitions_give_the_same_terms(first, second, options):
    whole = [*first, *second, *first]
    expected, _ = encode_texts(whole, np.ones(len(whole)), options)
    prefixes = possible_prefixes(expected.words, options)
    counts = [
        count(corpus.numbered_as(expected.words), prefixes, np.ones(len(part)), options)
        for part in (first, second, first)
        for corpus in [scanning.scan(part, options.tokeniser)]
    ]
    assert list(choose(expected.words, prefixes, Counts.merged(counts), options)) == list(expected)


def test_the_kernels_equal_the_arrays_on_many_words(monkeypatch):
    """Enough that the tables grow, also in the middle of a word, and rows span several chunks."""
    pytest.importorskip("numba")
    monkeypatch.setattr(scanning, "CHUNK_CHARACTERS", 20_000)
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("aabé'好"), n)) for n in rng.integers(1, 30, 5000)]
    texts = [" ".join(words[k % 5000] for k in rng.zipf(1.2, n)) for n in rng.integers(0, 60, 400)]
    texts = ["xy" * 20_000, *texts, "xy" * 20_000]
    copies, options = rng.integers(0, 3, len(texts)), TextOptions(ngrams=(1, 2), prefixes=True)

    def encoded(is_compiled):
        monkeypatch.setattr(kernels, "pay_for", lambda size: is_compiled)
        vocabulary, matrix = encode_texts(texts, copies, options)
        rows = np.split(matrix.items, matrix.offsets[1:-1])
        return list(vocabulary), [sorted(row.tolist()) for row in rows]

    assert encoded(True) == encoded(False)


@both_ways
def test_a_surrogate_is_refused():
    with pytest.raises(InputError, match=r"surrogate '\\ud800'"):
        scanning.scan(["fine", "é\ud800"], Tokeniser())


@both_ways
def test_many_long_substrings():
    rng = np.random.default_rng(0)
    genome = "".join(rng.choice(list("acgtn"), 30_000))
    reads = [genome[at : at + 400] for at in rng.integers(0, 29_600, 250)]
    options = TextOptions(Tokeniser(analyzer="char"), (60, 60))
    vocabulary, matrix = encode_texts(reads, np.ones(250), options)
    seen = defaultdict(int)
    for read in reads:
        for part in {read[at : at + 60] for at in range(341)}:
            seen[part] += 1
    expected = sorted((part, n) for part, n in seen.items() if n > 1)
    assert list(zip(vocabulary, np.bincount(matrix.items).tolist(), strict=True)) == expected


def test_a_key_keeps_its_number_as_the_table_grows():
    rng, table = np.random.default_rng(0), KeyTable()
    pool = np.append(rng.integers(0, 2**64, 5000, np.uint64), np.arange(500, dtype=np.uint64))
    batches = [rng.choice(pool, size) for size in (0, 1, 10, 3000, 3000)]
    numbers, added = np.concatenate(list(map(table.add, batches))), np.concatenate(batches)
    assert np.array_equal(table.keys[numbers], added)
    assert np.array_equal(table.find(added), numbers)
    assert np.array_equal(table.find(pool) >= 0, np.isin(pool, added))
    assert len(table.keys) == len(set(added.tolist()))
