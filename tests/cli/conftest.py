import csv
import io
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from gpurules.cli import main

GPURULES = [sys.executable, "-m", "gpurules"]
NOTES = [("red bike", "ride"), ("red wine", "drink"), ("old bike", "ride"), ("old wine", "drink")]
TEXT_JOB = ("notes.csv", "--target", "topic", "--text", "note", "--learner", "negation")


@dataclass
class Run:
    code: int
    out: str
    err: str

    def rows(self):
        assert self.code == 0, self.err
        return list(csv.reader(io.StringIO(self.out, newline="")))

    def assert_refused(self, cause):
        assert (self.code, self.out) == (2, "")
        assert self.err.startswith("Error: ")
        assert self.err.count("\n") == 1
        assert cause in self.err


def write_csv(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder that holds notes.csv."""
    monkeypatch.chdir(tmp_path)
    write_csv("notes.csv", ["note", "topic"], NOTES * 5)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Run(code, *capsys.readouterr())

    return run


@pytest.fixture
def pipe_in(monkeypatch):
    """Puts bytes on standard input."""

    def pipe_in(content):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return sys.stdin.buffer

    return pipe_in


@pytest.fixture
def model(run):
    assert run("fit", *TEXT_JOB, "-o", "model.json").code == 0
    return Path("model.json")
