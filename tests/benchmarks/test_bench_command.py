"""``gpurules bench``."""

import re
import time
from unittest import mock

import pytest

from gpurules.backends.numba.backend import NumbaBackend
from gpurules.bench.timing import Contender
from gpurules.cli import main
from tests.cli.conftest import NOTES, TEXT_JOB, Run, write_csv


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_csv("notes.csv", ["note", "topic"], NOTES * 5)
    return lambda *arguments: Run(main(["bench", *arguments]), *capsys.readouterr())


@pytest.mark.parametrize("job", [TEXT_JOB, ("--entries", "20000", "--learner", "oner")])
def test_every_backend_is_timed_and_the_rules_agree(bench, job):
    done = bench(*job)
    assert done.code == 0, done.err
    assert re.search(r"^numpy +\d+\.\d{3} +1\.0 +\d+$", done.out, re.MULTILINE)
    assert "numba, 1 thread " in done.out
    assert "The rules are the same." in done.out


def test_rules_that_differ_fail(bench):
    weigh = NumbaBackend.weigh
    with mock.patch.object(NumbaBackend, "weigh", lambda self, jobs: weigh(self, jobs) * 2):
        done = bench(*TEXT_JOB)
    assert done.code == 1
    assert "THE RULES DIFFER" in done.out


def test_a_slow_backend_gives_a_bound(bench):
    fit = Contender.fit

    def slow_on_numpy(contender, estimator, X, y, **extras):
        for _ in range(3000 if extras and contender.backend == "numpy" else 0):
            time.sleep(0.01)
        return fit(contender, estimator, X, y, **extras)

    with mock.patch.object(Contender, "fit", slow_on_numpy):
        done = bench(*TEXT_JOB, "--cap", "1")
    assert re.search(r"^numpy +over 1\nnumba, 1 thread +[\d.]+ +over \d", done.out, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["notes.csv"], "give --target"),
        (["--target", "topic"], "give that file"),
        (["notes.csv", "--target", "colour"], "colour"),
        ([*TEXT_JOB, "--entries", "20000"], "--entries"),
        (["--entries", "5"], "--entries"),
        (["--set", "n_jobs=2"], "set neither"),
    ],
)
def test_bad_input_is_refused(bench, arguments, cause):
    bench(*arguments).assert_refused(cause)
