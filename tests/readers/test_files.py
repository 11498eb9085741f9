import gzip
import random
import subprocess
import sys
import warnings

import pytest

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import ReadOptions, delimited, json_lines, names, read, source

TEXT = "a,y\n" + "".join(f"{n},x\n" for n in range(10_000))
ZIPPED = gzip.compress(TEXT.encode())
RUSSIAN = "text,y\nПривет всем из Москвы,a\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (gzip.compress(b""), "empty"),
        (ZIPPED[:-100], "gzip data is damaged or truncated"),
        (ZIPPED[:50] + bytes(50) + ZIPPED[100:], "gzip data is damaged"),
        (random.Random(0).randbytes(5000), "binary data"),
        (bytes(5000), "binary data"),
        (b"PK\x03\x04rest", "Excel workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.arff", "a.num"])
def test_an_unreadable_file_is_named_with_the_cause(write, content, message, name):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(write(content, name))


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: .*No such file"):
        read(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="no documents"):
        read(tmp_path)


def test_the_encoding_can_be_given(write):
    path = write(RUSSIAN.encode("cp1251"))
    assert read(path, options=ReadOptions(encoding="cp1251")).X[0, 0] == "Привет всем из Москвы"
    with pytest.raises(InputError, match="not utf-8"):
        read(path, options=ReadOptions(encoding="utf-8"))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "Łódź Częstochowa Białystok"),
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy"),
        ("cp1251", "Москва Казань Пермь"),
        ("cp1253", "Αθήνα Πάτρα Βόλος"),
        ("cp1254", "İstanbul Eskişehir Muğla Diyarbakır"),
        *[(encoding, "東京 大阪 さいたま") for encoding in ("cp932", "iso2022_jp")],
        *[("cp1252", words) for words in ("España Muñoz", "Tromsø Ærø", "naïve x", "m² ½", "£ x")],
    ],
)
def test_a_windows_code_page_is_told(write, encoding, words):
    labels = words.split() * 20
    path = write("".join(["n,y\n", *(f"1,{label}\n" for label in labels)]).encode(encoding))
    with pytest.warns(RuleWarning, match=f"as {encoding}, in which it has '{labels[0]}'.*--encod"):
        assert read(path, target="y").y == labels


def test_a_wrong_guess_shows_in_its_warning_and_a_given_encoding_needs_none(write):
    path = write("n,y\n1,Łódź\n".encode("cp1250"))
    with pytest.warns(RuleWarning, match="'£ódŸ'"):
        read(path)
    with warnings.catch_warnings(action="error"):
        assert read(path, options=ReadOptions(encoding="cp1250")).X["y"][0] == "Łódź"
        assert read(write("n,y\n1,Łódź\n".encode("utf-16"))).X["y"][0] == "Łódź"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
@pytest.mark.parametrize("head_size", [60, 61, 62])
def test_the_head_may_end_inside_a_character(write, monkeypatch, encoding, head_size):
    monkeypatch.setattr(source, "HEAD_SIZE", head_size)
    text = "これは日本語の文章です" * 9
    assert read(write(f"y\n{text}\n".encode(encoding))).X["y"][0] == text


def test_the_first_accent_may_come_late(write):
    assert read(write((TEXT * 3 + "1,café\n").encode("cp1252")), target="y").y[-1] == "café"


@pytest.mark.parametrize(
    "setting",
    [
        {"format": "xml"},
        {"encoding": "base64"},
        {"delimiter": "::"},
        {"header_line": 0},
        {"decimal_mark": ";"},
        {"date_order": "ymd"},
    ],
)
def test_a_bad_setting_names_its_option(setting):
    (name,) = setting
    with pytest.raises(InputError, match="--" + name.replace("_", "-")):
        ReadOptions(**setting)


def test_limits(write, small_blocks, monkeypatch):
    with pytest.raises(InputError, match="limit of 100,000"):
        read(write(",".join(f"c{n}" for n in range(100_001)) + "\n1\n"))
    for module in (source, delimited, json_lines):
        monkeypatch.setattr(module, "MAX_LINE_LENGTH", 100)
    with pytest.raises(InputError, match="longer than the limit of 100 "):
        read(write("a,y\n" + "x" * 500))
    with pytest.raises(InputError, match=r"line 2: .*within 100 characters"):
        read(write('a,y\n"' + "x\n" * 500 + '",b\n'), target="y")
    monkeypatch.setattr(names, "MAX_SPARSE_TABLE_CELLS", 8)
    with pytest.raises(InputError, match="limit of 8 cells"):
        read(write('{"a": 1}\n{"b": 1}\n{"c": 1}\n', "a.jsonl"))


def test_importing_the_readers_does_not_import_polars():
    code = "import sys, gpurules.readers; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
