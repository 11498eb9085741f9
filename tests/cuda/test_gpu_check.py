"""`benchmarks.gpu_check` at a toy size, and the corpora that it times."""

import json
import os
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest

from benchmarks import backend_speed, gpu_check
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.bench.corpora import generate
from gpurules.bench.timing import OutOfTime, time_limit
from tests.cuda.devices import EmulatedDevice, as_the_gpu
from tests.every_backend import StrictDevice

# Runs a module as if Polars and array-api-compat were not installed.
BARE_MACHINE = """
import runpy, sys
from importlib.machinery import PathFinder

class Hiding(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        hidden = spec and name in ("polars", "array_api_compat") and "site-packages" in spec.origin
        return super().find_spec(name, sys.path[-1:]) if hidden else spec

sys.meta_path[sys.meta_path.index(PathFinder)] = Hiding
runpy.run_module("benchmarks.gpu_check", run_name="__main__")
"""


def run_check(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-c", BARE_MACHINE, *map(str, arguments)],
        cwd=gpu_check.ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_a_toy_run_on_the_emulator_passes_and_says_what_it_is(tmp_path):
    finished = run_check("--emulator", "-o", tmp_path / "results.json")
    assert finished.returncode == 0, finished.stdout + finished.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert "NOT A GPU MEASUREMENT" in results["hardware"]
    assert finished.stdout.splitlines()[-1].startswith("NOT A GPU MEASUREMENT")
    assert (results["tests"], results["passed"]) == ("passed", True)
    measured = results["4,000 entries"]
    assert measured["same rules"] is True
    assert measured["cupy"]["steps"] == measured["numba"]["steps"] == measured["numpy"]["steps"]
    assert measured["entries counted a second"] > 0 < measured["cupy"]["host microseconds a step"]
    table, largest = results["a table of 60 rows"], results["5,000 entries"]
    assert table["same rules"] is True
    assert {"count_bytes", "select_best"} <= table["cupy"]["by kernel"].keys()
    assert "numba" not in largest
    assert all(own["prediction"]["same labels"] for own in (measured, table, largest))


def test_it_fails_without_a_card(tmp_path):
    finished = run_check("-o", tmp_path / "results.json", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1
    assert finished.stderr.startswith("gpu_check needs a GPU: ")
    assert not list(tmp_path.iterdir())


def test_what_the_sanitizer_finds_is_reported(tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\ntest "$2" != racecheck\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    outcomes = gpu_check.run_sanitizer(emulated=False)
    assert outcomes == {"memcheck": "passed", "racecheck": "failed", "synccheck": "passed"}


def compare_toys():
    with as_the_gpu(EmulatedDevice(may_wait=True)) as device:
        return next(backend_speed.compare(device, backend_speed.TOY, time.monotonic() + 600))[1]


def test_rules_that_differ_are_noticed():
    weigh = CudaBackend.weigh
    with mock.patch.object(CudaBackend, "weigh", lambda self, jobs: weigh(self, jobs) * 2):
        assert compare_toys()["same rules"] is False


def test_it_finds_every_test_of_the_card_without_polars_or_array_api_strict():
    def collected(script, paths):
        command = [sys.executable, "-c", f"import sys, pytest; {script}; exit(pytest.main())"]
        command += ["--collect-only", *gpu_check.PYTEST, *paths, *gpu_check.ON_THE_CARD]
        lines = subprocess.check_output(command, cwd=gpu_check.ROOT, text=True).splitlines()
        return {line for line in lines if "::" in line}

    found = collected("sys.modules.update(polars=None, array_api_strict=None)", gpu_check.TESTS)
    assert len(found) > 100
    assert found == collected("pass", ["tests"])


def test_slow_work_is_stopped():
    sleeper = [sys.executable, "-c", "import time; time.sleep(30)"]
    assert gpu_check.outcome(sleeper, 0.1) == "stopped after 0.1 s"
    with pytest.raises(OutOfTime), time_limit(0.01):
        sum(time.sleep(0.01) is None for _ in range(3000))


def test_the_gpu_wins_from_the_first_size_that_repays_its_start_up():
    saved = zip(backend_speed.FULL.sizes, (-0.1, 0.5, 9), strict=True)
    measured = {size: {"seconds saved over numba": seconds} for size, seconds in saved}
    sizes = [backend_speed.switch_over(measured, start_up) for start_up in (0.4, 2, 10)]
    assert sizes == [19 * 10**7, 19 * 10**8, None]


def test_a_corpus_is_the_same_on_every_device_and_differs_by_seed():
    X = generate(50_000, 900, 4, mean_length=15).to_scipy()
    assert (
        generate(50_000, 900, 4, mean_length=15, device=StrictDevice()).to_scipy() != X
    ).nnz == 0
    assert (X[:99] != generate(50_000, 900, 4, mean_length=15, seed=1).to_scipy()[:99]).nnz > 0


def test_a_corpus_has_its_size_its_skew_its_rules_and_its_noise():
    corpus = generate(200_000, 5000, 4, mean_length=40, noise=0.1)
    X = corpus.to_scipy()
    assert X.has_canonical_format
    assert 199_000 < X.nnz <= 200_000
    frequencies, lengths = np.sort(X.sum(axis=0))[::-1], np.diff(X.indptr)
    assert frequencies[0] > 50 * frequencies[1000] > 0
    assert lengths.max() > 8 * np.median(lengths)
    a, b, c = (X[:, corpus.planted[..., k].ravel()].toarray() for k in range(3))
    fires = (a & b & ~c).reshape(-1, 4, 3).any(axis=2)
    assert (fires.sum(axis=1) == 1).all()
    assert np.mean(fires.argmax(axis=1) != corpus.labels) == pytest.approx(0.075, abs=0.015)
    assert (a & b & c).any()
