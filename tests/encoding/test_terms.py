"""The arrays and kernels that encode text against the plain definition, over mixed scripts."""

import itertools
import sys
import unicodedata
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpurules.backends.arrays import bits
from gpurules.backends.arrays.device import HOST
from gpurules.backends.engine.hardware import Hardware
from gpurules.encoding import inputs, placement
from gpurules.encoding.inputs import read_input
from gpurules.encoding.inputs.documents import ArrowDocuments, Documents, Utf8
from gpurules.encoding.options import TextOptions
from gpurules.encoding.text import scanning, splitting
from gpurules.encoding.text.selection import encode_texts
from gpurules.encoding.text.words import Words
from gpurules.errors import InputError
from gpurules.prediction.masks.terms import TermFinder, TermLookup
from gpurules.rules.characters import RECENT_CAPITALS
from gpurules.rules.tokeniser import Tokeniser
from tests.cuda.devices import EmulatedDevice, as_the_gpu
from tests.encoding.helpers import assert_conditions_select_their_items, fit
from tests.every_backend import real_gpu
from tests.mixed_scripts import documents, texts

tokenisers = st.builds(
    Tokeniser,
    st.booleans(),
    st.sampled_from([frozenset(), frozenset({"the", "的", "refund"})]),
    st.sampled_from(["word", "word", "alphanumeric", "char"]),
    st.booleans(),
)


@contextmanager
def encoding_on(way, monkeypatch, chunk=150):
    """Small chunks, so that a few documents fill several and are shared among three threads."""
    if way == "compiled":
        pytest.importorskip("numba")
    monkeypatch.setattr(placement, "pay_for", lambda size: way == "compiled")
    monkeypatch.setattr(scanning, "HOST_CHUNK", chunk)
    if way in ("arrays", "compiled"):
        yield Hardware("numpy", 3)
        return
    with as_the_gpu(real_gpu() if way == "gpu" else EmulatedDevice()):
        yield Hardware("cupy", 3)


@pytest.fixture(
    params=["arrays", "compiled", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def hardware(request, monkeypatch):
    with encoding_on(request.param, monkeypatch) as chosen:
        yield chosen


def encoded(texts, copies, options, hardware):
    """The terms, and the rows of each."""
    vocabulary, matrix = encode_texts(read_input(texts), copies, options, hardware)
    assert (matrix.device is HOST) == (hardware.backend == "numpy")
    offsets, items = map(matrix.device.download, (matrix.offsets, matrix.items))
    rows = [[] for _ in range(matrix.n_items)]
    for row, item in zip(np.repeat(np.arange(len(texts)), np.diff(offsets)), items, strict=True):
        rows[item].append(row)
    return list(vocabulary), rows


def found(texts, tokeniser, terms, hardware, substrings=False):
    device, masks = TermFinder(tokeniser, terms, substrings).masks(Documents(texts), hardware)
    looked_up = TermLookup(tokeniser, terms, substrings).masks(Documents(texts))
    np.testing.assert_array_equal(device.download(masks), looked_up, strict=True)
    flags = bits.unpack(HOST, looked_up, len(texts))
    return [set(np.flatnonzero(rows).tolist()) for rows in flags]


def scanned(texts, tokeniser, hardware):
    """The words of each document."""
    data = Documents(texts)
    scan = partial(scanning.scan, data, slice(0, len(texts)), tokeniser)
    corpus = scanning.work_on_text(scan, data, hardware)
    spellings, download = list(corpus.spellings), corpus.device.download
    return [
        [spellings[code] for code in document]
        for offsets, codes in zip(corpus.offsets, corpus.words.codes, strict=True)
        for document in np.split(download(codes), download(offsets)[1:])[:-1]
    ]


@st.composite
def options(draw):
    tokeniser = draw(tokenisers)
    ngrams = draw(st.sampled_from([(1, 1), (1, 2), (2, 4), (13, 14)]))
    prefixes = tokeniser.analyzer != "char" and draw(st.booleans())
    return TextOptions(tokeniser, ngrams, prefixes, draw(st.sampled_from([1, 1, 3])))


def words_in(text, tokeniser):
    return list(tokeniser.fold(text)) if tokeniser.analyzer == "char" else tokeniser.words(text)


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
    words = [key for key in rows if isinstance(key, tuple) and len(key) == 1]
    adding = []
    for key, own in sorted(rows.items(), key=lambda pair: -len(pair[0])):
        if isinstance(key, str):
            rivals = [k for k in words if k[0].startswith(key)]
            rivals += [k for k in adding if k.startswith(key)]
            if all(size[key] - size[k] > max(size[k] / 20, size[k] >= 5) for k in rivals):
                adding.append(key)
                terms |= {key + "*": own} if size[key] >= least else {}
        elif len(key) >= shortest and size[key] >= (options.min_df if len(key) == 1 else least):
            terms[spell(key)] = own
    return terms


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


@pytest.mark.parametrize("analyzer", ["word", "alphanumeric"])
def test_every_character_is_read_as_the_pattern_reads_it(monkeypatch, hardware, analyzer):
    monkeypatch.setattr(scanning, "HOST_CHUNK", 10**5)
    tokeniser = Tokeniser(analyzer=analyzer)
    codes = [*range(0x3400), *range(0x3400, 0xD800, 97), *range(0xE000, sys.maxunicode, 41)]
    texts = [f"a{c}b ก{c} {c}" for c in (*map(chr, codes), *RECENT_CAPITALS)]
    assert scanned(texts, tokeniser, hardware) == list(map(tokeniser.words, texts))


def rows_folded_first(texts, tokeniser):
    text, sizes = Documents(texts).utf8(slice(0, len(texts)))
    return splitting.screen(HOST, *Utf8.joined([text], sizes), tokeniser).rows_to_fold_first


def test_only_documents_that_are_folded_first_need_more_than_each_characters_fold():
    """Every character that decomposes, as its parts, and with marks put in before the last part."""
    whole = [chr(code) for code in range(0x30000) if not 0xD800 <= code < 0xE000]
    parts = [d for c in whole if (d := unicodedata.normalize("NFD", c)) != c]
    texts = [*whole, *parts, *(unicodedata.normalize("NFC", d[:-1]) + d[-1] for d in parts)]
    for mark in "\u0323\u0301\u05b0\u0334":
        texts += [text for d in parts[::3] for text in (d[:-1] + mark + d[-1], d + mark)]
        texts += [unicodedata.normalize("NFC", d) + mark for d in parts[::3]]
    fold = Tokeniser(analyzer="char")
    first = set(rows_folded_first(texts, fold))
    for text in (text for row, text in enumerate(texts) if row not in first):
        assert list(fold.fold(text)) == list(map(fold.fold_characters, text))


@pytest.mark.parametrize("fold_forms", [False, True])
def test_ordinary_text_of_any_script_is_not_folded_on_the_host(fold_forms):
    texts = [
        "L’été à Zürich",
        "Ещё раз",
        "हिन्दी क्षमा",
        "ที่นี่น้ำ",
        "வாழ்க",
        "한국어",
        "東京です 👍",
        "όμως",
        "It’s ﬁne… ½\u00a0price™, re\u00adfund 𝐧𝐨𝐰",
        "好吃，不贵！（１００％）",
        "Größe 5\u202fµm²",
        "❤️ 👩\u200d💻 1️⃣",
        "می\u200cروم",
        "좋아ㅋㅋㅠㅠ",
    ]
    first = rows_folded_first([*texts, "e\u0301", "ΟΔΟΣ"], Tokeniser(fold_forms=fold_forms))
    assert first == [len(texts), len(texts) + 1]


TRICKY = "aeAΣσİ'’=ﬁกか가ᄀ \0\u0301\u0323\u0338\u030cJ\u0e38\u0e48\u3099\u1161\u11a8\u200d\u212b"
TRICKY += "\u00ad\u200b\u034fｅＡ＝𝚺ϲｶﾞ⼀ſ´｀ㅏ"


@given(st.lists(st.text(TRICKY, max_size=6), max_size=60), tokenisers)
def test_words_are_the_same_where_folding_depends_on_neighbours(hardware, texts, tokeniser):
    assert scanned(texts, tokeniser, hardware) == [words_in(text, tokeniser) for text in texts]


@given(st.lists(st.lists(st.sampled_from(["a", "b", "aaaaaaaa", "é"]), min_size=1).map("".join)))
def test_words_of_any_length_are_told_apart_and_sorted(words):
    distinct = Words.union([Words.of(words), Words.of(words[::2])])
    assert list(distinct) == sorted(set(words))
    assert [distinct[slot // 2] for slot in Words.of(words).slots_among(distinct)] == words


def test_lower_case_keeps_a_character_in_its_class():
    """The exports to search engines find words first, and put them in lower case after."""
    classes = splitting.character_classes(Tokeniser(lowercase=False))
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


@settings(max_examples=100)
@given(documents, options(), st.randoms(use_true_random=False))
def test_a_fit_offers_the_defined_terms(hardware, texts, options, random):
    copies = np.array([random.choice([0, 1, 1, 1, 7]) for _ in texts], int)
    terms, rows = encoded(texts, copies, options, hardware)
    assert len(set(terms)) == len(terms)
    defined = defined_terms(texts, copies, options)
    assert dict(zip(terms, rows, strict=True)) == {t: sorted(at) for t, at in defined.items()}
    is_char = options.tokeniser.analyzer == "char"
    assert not any(options.tokeniser.why_impossible(term, is_char) for term in terms)


@given(documents.filter(len), options())
def test_prediction_finds_the_rows_that_the_fit_counted(texts, options):
    assert_conditions_select_their_items(fit(texts, text=options), texts)


@given(documents, texts, tokenisers)
def test_any_prefix_phrase_or_substring_is_found(hardware, texts, source, tokeniser):
    words, folded = tokeniser.words(source), tokeniser.for_substrings().fold(source)
    starts = {word[:n] for word in words for n in (1, 2, 5, 30)}
    phrases = {tuple(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 9)}
    sought = {f"{start}*": f" {start}" for start in starts}
    sought |= {tokeniser.spell(phrase): f" {' '.join(phrase)} " for phrase in phrases}
    cut = {(*phrase[:-1], phrase[-1][:n]) for phrase in phrases for n in (1, 5)}
    sought |= {f"{tokeniser.spell(phrase)}*": f" {' '.join(phrase)}" for phrase in cut}
    texts = [*texts, source]
    lines = [f" {' '.join(tokeniser.words(text))} " for text in texts]
    expected = [{r for r, line in enumerate(lines) if part in line} for part in sought.values()]
    assert found(texts, tokeniser, list(sought), hardware) == expected
    parts = sorted({folded[at : at + n] for at in range(len(folded)) for n in (1, 3, 40)})
    lines = list(map(tokeniser.for_substrings().fold, texts))
    expected = [{r for r, line in enumerate(lines) if part in line} for part in parts]
    assert found(texts, tokeniser, parts, hardware, substrings=True) == expected


ABC_PHRASES = st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4).map(" ".join)


@given(st.lists(ABC_PHRASES), st.sets(st.tuples(ABC_PHRASES, st.sampled_from("* ")), min_size=1))
def test_phrases_that_end_in_prefixes_are_found_among_any_other_terms(hardware, texts, sought):
    terms = [(phrase + end).strip() for phrase, end in sought]
    parts = [f" {phrase}{end.strip('*')}" for phrase, end in sought]
    expected = [{row for row, text in enumerate(texts) if part in f" {text} "} for part in parts]
    assert found(texts, Tokeniser(), terms, hardware) == expected


@pytest.mark.parametrize(
    "way", ["compiled", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def test_many_words_give_the_items_that_one_chunk_gives(monkeypatch, way):
    """Enough that the tables grow, also in the middle of a word, and there are many chunks."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("aabé'好"), n)) for n in rng.integers(1, 30, 5000)]
    texts = [" ".join(words[k % 5000] for k in rng.zipf(1.2, n)) for n in rng.integers(0, 60, 400)]
    texts = ["xy" * 20_000, *texts, "xy" * 20_000]
    copies, options = rng.integers(0, 3, len(texts)), TextOptions(ngrams=(1, 2), prefixes=True)

    with encoding_on("arrays", monkeypatch, chunk=10**7) as hardware:
        terms, rows = encoded(texts, copies, options, hardware)
    monkeypatch.setattr(scanning, "GPU_CHUNK", 50_000)
    with encoding_on(way, monkeypatch, chunk=20_000) as hardware:
        assert encoded(texts, copies, options, hardware) == (terms, rows)
        assert found(texts, Tokeniser(), terms[::7], hardware) == list(map(set, rows[::7]))


@pytest.mark.parametrize(
    "form",
    [
        pl.Series,
        lambda texts: pl.Series(["a null hides this" if t is None else t for t in texts]).scatter(
            [row for row, text in enumerate(texts) if text is None], None
        ),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
        lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
        lambda texts: pa.chunked_array([texts[:3], texts[3:]], pa.large_string()),
        lambda texts: pl.concat([pl.Series(["cut off", *texts[:2]]), pl.Series(texts[2:])])[1:],
    ],
)
def test_a_column_is_read_in_place_and_gives_the_same_items(monkeypatch, form):
    monkeypatch.setattr(inputs, "ROWS_AS_STRINGS", 0)
    monkeypatch.delattr(pd.Series, "__arrow_c_stream__", raising=False)  # as in pandas 2
    texts = ["Red bikes", None, "", "ΟΔΟΣ red", "bike\0s 北京", "e\u0301 red bikes"] * 30
    copies, options = np.ones(len(texts)), TextOptions(ngrams=(1, 2), prefixes=True)
    column = read_input(form(texts))
    assert isinstance(column, ArrowDocuments)
    assert column.texts == [text or "" for text in texts]
    assert column.sizes.tolist() == [len(text.encode()) for text in column.texts]
    with encoding_on("arrays", monkeypatch) as hardware:
        expected = encoded(texts, copies, options, hardware)
        assert encoded(form(texts), copies, options, hardware) == expected


@pytest.mark.parametrize("pyarrow", [None, SimpleNamespace(__version__="17.0.0")])
def test_without_a_recent_pyarrow_a_column_is_read_as_strings(monkeypatch, pyarrow):
    texts = ["Red bikes", ""] * inputs.ROWS_AS_STRINGS
    column = nw.from_native(pl.Series(texts), series_only=True)
    monkeypatch.setitem(sys.modules, "pyarrow", pyarrow)
    monkeypatch.setattr(inputs, "_has_pyarrow", inputs._has_pyarrow.__wrapped__)
    read = inputs.read_documents(column)
    assert (type(read), read.texts) == (Documents, texts)


def test_a_surrogate_is_refused(hardware):
    with pytest.raises(InputError, match=r"surrogate '\\ud800'"):
        scanned(["fine", "é\ud800"], Tokeniser(), hardware)


@pytest.mark.parametrize("damaged", [b"caf\xe9 noir", b"cut \xc3", b"\xffirst", b"a\x92b"])
def test_a_column_that_is_not_utf8_is_refused(hardware, damaged):
    column = pa.chunked_array([pa.array([b"fine", damaged, b"\xc3\xa9"]).view(pa.string())])
    with pytest.raises(InputError, match="not valid UTF-8"):
        encode_texts(ArrowDocuments(column), np.ones(3), TextOptions(), hardware)


def test_many_long_substrings(monkeypatch, hardware):
    monkeypatch.setattr(scanning, "HOST_CHUNK", 20_000)
    rng = np.random.default_rng(0)
    genome = "".join(rng.choice(list("acgtn"), 30_000))
    reads = [genome[at : at + 400] for at in rng.integers(0, 29_600, 250)]
    options = TextOptions(Tokeniser(analyzer="char"), (60, 60))
    terms, rows = encoded(reads, np.ones(250), options, hardware)
    seen = defaultdict(int)
    for read in reads:
        for part in {read[at : at + 60] for at in range(341)}:
            seen[part] += 1
    expected = sorted((part, n) for part, n in seen.items() if n > 1)
    assert list(zip(terms, map(len, rows), strict=True)) == expected
