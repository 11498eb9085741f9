"""Standard input, folders and the formats that have their own labels, through the commands."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from gpurules.readers import source
from tests.cli.conftest import GPURULES, NOTES, TEXT_JOB

ARFF = "@relation r\n@attribute a {x,y}\n@attribute kind {p,q}\n@data\n"
OWN_LABELS = {
    "a.arff": (ARFF, "x,p\n% note\ny,q\n", ["p", "q"]),
    "a.svm": ("", "+1 1:1 3:1\n-1 2:1 3:1\n", ["1", "-1"]),
    "a.num": ("", "1 3 8\n2 3 9\n", ["8", "9"]),
}
# The launcher is small, since a child's peak counts that of the process which started it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""


def accuracy(done):
    assert done.code == 0, done.err
    return json.loads(done.out)["accuracy"]


@pytest.mark.parametrize("writer", ["csv", "ndjson", "parquet", "excel"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_pipe_gives_the_same_model(run, pipe_in, writer, compress):
    getattr(pl.read_csv("notes.csv"), f"write_{writer}")(file := io.BytesIO())
    pipe_in(compress(file.getvalue()))
    assert run("fit", "-", *TEXT_JOB[1:]).out == run("fit", *TEXT_JOB).out != ""


@pytest.mark.parametrize("command", ["predict", "evaluate", "cv"])
def test_the_other_commands_read_a_pipe(run, model, pipe_in, command):
    before, after = ([], TEXT_JOB[1:]) if command == "cv" else ([model], [])
    pipe_in(Path("notes.csv").read_text().encode("utf-16"))
    expected = run(command, *before, "notes.csv", *after).out
    assert run(command, *before, "-", *after).out == expected != ""
    pipe_in(b"")
    run(command, *before, "-", *after).assert_refused("standard input: the file is empty")


def test_a_file_that_is_piped_in_is_not_overwritten(run, model, monkeypatch):
    with Path("notes.csv").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        run("predict", model, "-", "-o", "notes.csv").assert_refused("also an input")


@pytest.mark.parametrize("name", OWN_LABELS)
def test_a_format_with_its_own_labels_needs_no_target_and_streams(run, monkeypatch, name):
    header, rows, labels = OWN_LABELS[name]
    Path(name).write_text(header + rows * 30)
    assert run("fit", name, "--learner", "ripper", "-o", "model.json").code == 0
    assert accuracy(run("evaluate", "model.json", name, "--json")) == 1
    assert accuracy(run("cv", name, "--learner", "ripper", "--folds", 2, "--json")) == 1

    monkeypatch.setattr(source, "BLOCK_SIZE", 40)
    Path(name).write_text(header + rows * 30 + "a bad 'line\n")
    done = run("predict", "model.json", name)
    assert done.code == 2
    assert done.out.split()[:41] == ["prediction", *labels * 20]


def test_other_formats_need_a_target(run):
    run("fit", "notes.csv").assert_refused("--target")


def test_svmlight_indices_mean_the_same_in_narrower_and_wider_files(run):
    Path("train").write_text("1 0:1 4:1\n2 1:1 4:1\n1,2 0:1 1:1\n 4:1\n" * 10)
    assert run("fit", "train", "--learner", "negation", "-o", "model.json").code == 0
    for test in ("2 1:1\n", "2 1:1 700:1\n"):
        Path("test").write_text(test)
        assert run("predict", "model.json", "test").rows() == [["prediction"], ['["2"]']]
        assert accuracy(run("evaluate", "model.json", "test", "--json")) == 1


def test_a_folder_is_like_the_csv_of_its_documents(run, model):
    for k, (note, topic) in enumerate(NOTES * 5):
        Path("notes", topic).mkdir(parents=True, exist_ok=True)
        Path("notes", topic, f"{k:02}.txt").write_text(note)
    done = run("fit", "notes", "--learner", "negation", "-o", "folder.json")
    assert done.out.split("\n\n")[0] == run("show", model).out.split("\n\n")[0]
    assert run("predict", "folder.json", "notes/ride").rows()[:2] == [
        ["file", "prediction"],
        ["00.txt", "ride"],
    ]
    assert accuracy(run("evaluate", model, "notes", "--json")) == 1
    run("fit", "notes", "-o", "notes/ride/00.txt").assert_refused("also an input")

    Path("notes/=1+1").write_text("wine")
    assert run("predict", model, "notes", "-o", "out.csv").code == 0
    assert Path("out.csv").read_text().split()[1] == "'=1+1,drink"


@pytest.mark.parametrize("piped", [False, True], ids=["file", "gzipped pipe"])
def test_the_memory_of_predict_does_not_grow_with_the_file(run, model, piped):
    megabyte = (b"bike," + b"x" * 994 + b"\n") * 1000
    pack = gzip.compress if piped else bytes

    def peak(megabytes):
        with Path("big").open("wb") as file:
            file.writelines([pack(b"note,other\n"), *[pack(megabyte)] * megabytes])
        predict = [*GPURULES, "predict", model, "-" if piped else "big", "-o", "out.csv"]
        content = Path("big").read_bytes() if piped else b""
        used = subprocess.check_output([sys.executable, "-c", PEAK, *predict], input=content)
        assert Path("out.csv").read_text() == "prediction\n" + "ride\n" * 1000 * megabytes
        Path("big").unlink()
        return int(used) / 1e6

    assert peak(240) - peak(40) < 80
