import gzip
import os

import pytest

from gpurules.errors import InputError, RuleWarning
from gpurules.readers import ReadOptions, read, read_batches

FRENCH = "Un café à côté"


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return folder


def test_folders_are_labels_and_litter_is_left_out(folder):
    documents = {"b/2": "two\r\nlines\r\n", "b/deep/1.txt": "deep", "007/x.txt": "", "NA/x": "na"}
    litter = ["b/.DS_Store", "b/._2", ".git/HEAD", "b/Thumbs.db", "__MACOSX/b/x", "b/.hidden/x"]
    dataset = read(folder(documents | dict.fromkeys(litter, b"\0\1\2")))
    assert dataset.files == ["007/x.txt", "NA/x", "b/2", "b/deep/1.txt"]
    assert dataset.X["text"].to_list() == [None, "na", "two\nlines", "deep"]
    assert (dataset.target, dataset.y) == ("class", ["007", "NA", "b", "b"])


@pytest.mark.parametrize("text", [FRENCH, "é", "don’t", "£5", "naïve", "Größe", "½ price"])
def test_each_file_has_its_own_encoding(folder, text):
    files = {f"a/{e}": text.encode(e) for e in ("utf-8", "utf-8-sig", "utf-16", "cp1252")}
    dataset = read(folder(files | {"a/zipped.gz": gzip.compress(text.encode())}))
    assert dataset.X["text"].to_list() == [text] * 5


def test_another_encoding_can_be_given(folder):
    path = folder({"a/1": "Привет всем из Москвы".encode("koi8-r")})
    assert read(path, options=ReadOptions(encoding="koi8-r")).X[0, 0] == "Привет всем из Москвы"


def test_a_loose_file_has_no_class_but_can_be_predicted(folder, small_blocks):
    path = folder({"README": "about", **{f"a/{k}": "word " * 10 for k in range(6)}})
    with pytest.warns(RuleWarning, match="'README'"):
        assert read(path).y == ["a"] * 6
    batches = list(read_batches(path, types={"body": "text"}))
    assert len(batches) > 2
    assert [file for b in batches for file in b.files] == ["README", *(f"a/{k}" for k in range(6))]
    assert batches[0].X.columns == ["body"]


def test_a_name_may_be_any_bytes(folder):
    assert read(folder({os.fsdecode(b"caf\xe9/1"): "x"})).y == ["caf\\xe9"]


@pytest.mark.parametrize(
    ("files", "asked", "message"),
    [
        ({"1.txt": "x"}, {}, "a folder of files for each class"),
        ({"a/1.pdf": "%PDF-1.4"}, {}, "'a/1.pdf': .*plain text"),
        ({"a/1.png": bytes(range(256)) * 9}, {}, "'a/1.png': .*binary"),
        ({"a/1": "x"}, {"types": {"age": "number"}}, "not the columns of a table"),
    ],
)
def test_a_wrong_folder_is_refused(folder, files, asked, message):
    with pytest.raises(InputError, match=message):
        read(folder(files), **asked)


@pytest.mark.parametrize(("goal", "message"), [("..", "link to a folder"), ("gone", "No such")])
def test_a_bad_link_is_refused(folder, goal, message):
    path = folder({"a/1": "x"})
    (path / "a" / "link").symlink_to(goal)
    with pytest.raises(InputError, match=message):
        read(path)
