"""`benchmarks.gpu_check` at a toy size, and the corpora that it times."""

import json
import os
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest

from benchmarks import backend_speed, datasets, gpu_check, gpu_profile
from benchmarks.gpu_results import FAILED, NOT_RUN, Results
from gpurules.backends.cuda.backend import CudaBackend
from gpurules.bench.corpora import generate
from gpurules.bench.timing import WARM_UP, OutOfTime, Size, Timing, time_limit
from tests.cuda.devices import EmulatedDevice, as_the_gpu
from tests.every_backend import StrictDevice

NOT_IN_THE_PACK = ("chardetng_py", "dask", "duckdb", "fastexcel", "lightgbm")


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "results.json")
    results.write({})
    return results


def run_check(*arguments, **environment):
    without_data = {name: value for name, value in os.environ.items() if name != "GPURULES_DATA"}
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu_check", *map(str, arguments)],
        cwd=gpu_check.ROOT,
        env=without_data | environment,
        capture_output=True,
        text=True,
    )


def test_a_toy_run_on_the_emulator_passes_and_says_what_it_is(tmp_path):
    for name in NOT_IN_THE_PACK:
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    options = ["--emulator", "--only", "timing", "tests", "--seconds", 900]
    finished = run_check(*options, "-o", tmp_path / "results.json", PYTHONPATH=str(tmp_path))
    assert finished.returncode == 0, finished.stdout + finished.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert "NOT A GPU MEASUREMENT" in results["card"]
    assert finished.stdout.splitlines()[-1].startswith("NOT A GPU MEASUREMENT")
    assert (results["tests"], results["tests by outcome"]) == ("passed", {"passed": 1})
    assert (results["passed"], results["unfinished"], "sanitizer" in results) == (True, [], False)
    text, table = "0.02 MB of generated text from Parquet", "a table of 60 x 30"
    for work in (text, table, "4,000 entries, 2 classes", "3,000 entries, 3 classes"):
        assert results[f"{work}, on the card"]["host microseconds a step"] > 0
        assert results[f"{work}, on numba"]["same rules"] is True
        assert results[f"{work}, prediction"]["same labels"] is True
    assert {"count_bytes", "select_best"} <= results[f"{table}, profiled"]["by kernel"].keys()
    assert any(name.endswith(" fit") for name in results[f"{text}, profiled"]["by function"])


def test_it_fails_without_a_card(tmp_path):
    finished = run_check("-o", tmp_path / "results.json", CUDA_VISIBLE_DEVICES="")
    assert finished.returncode == 1
    assert finished.stderr.startswith("gpu_check needs a GPU: ")
    assert not list(tmp_path.iterdir())


def test_what_the_sanitizer_finds_is_reported(tmp_path, monkeypatch, results):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\ntest "$2" != racecheck\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    gpu_check.run_sanitizer(results, time.monotonic() + 60, emulated=False)
    outcomes = {"memcheck": "passed", "racecheck": "failed", "synccheck": "passed"}
    assert results.read() == outcomes | {"sanitizer": "failed"}
    assert not gpu_check.has_passed(results.read())


def test_a_failure_is_saved_though_the_tests_never_end(tmp_path, results):
    tests = tmp_path / "test_three.py"
    tests.write_text(
        "import os\ndef test_a(): pass\ndef test_b(): assert 1 == 2\ndef test_c(): os._exit(0)"
    )
    command = [sys.executable, "-c", gpu_check.RECORDED_PYTEST, results.path, *gpu_check.PYTEST]
    subprocess.run([*command, tests], cwd=gpu_check.ROOT, check=True, capture_output=True)
    saved = results.read()
    assert saved["tests by outcome"] == {"passed": 1, "failed": 1}
    assert any("assert 1 == 2" in str(saved[name]) for name in saved if name.endswith("test_b"))
    assert not gpu_check.has_passed(saved)


def test_rules_that_differ_are_noticed():
    weigh, work = CudaBackend.weigh, backend_speed.corpus(WARM_UP, StrictDevice(), max_size=2)
    with (
        mock.patch.object(CudaBackend, "weigh", lambda self, jobs: weigh(self, jobs) * 2),
        as_the_gpu(EmulatedDevice(may_wait=True)) as device,
    ):
        backend_speed.on_the_card(work, device, 600)
        compared = backend_speed.on_numba(work, device, 600)
    assert compared["same rules"] is False
    assert not gpu_check.has_passed({"tests by outcome": {"passed": 9}, "fit": compared})


def test_a_fit_that_breaks_is_recorded_and_the_rest_go_on(results):
    def broken(error):
        return backend_speed.Work(type(error).__name__, mock.Mock(side_effect=error))

    plan = backend_speed.Plan([], [], [broken(KeyError("x")), broken(MemoryError("too large"))])
    backend_speed.measure(plan, None, results, 60)
    assert results.read()["KeyError, on the card"][FAILED][-1] == "KeyError: 'x'"
    assert results.read()["MemoryError, on numba"] == f"{NOT_RUN}: too large"


def test_a_run_passes_if_time_ran_out_but_not_if_nothing_was_checked():
    cut_short = {"tests": gpu_check.STOPPED, "timing": NOT_RUN}
    assert not gpu_check.has_passed(cut_short | {"tests by outcome": {"skipped": 3}})
    assert gpu_check.has_passed(cut_short | {"tests by outcome": {"passed": 3}})


def test_the_goals_are_timed_before_numba_is_at_their_size(tmp_path):
    plan = backend_speed.full_plan(None, tmp_path)
    steps = [step for work, step in backend_speed.schedule(plan).values() if work.goals]
    assert steps[:6] == [backend_speed.on_the_card, backend_speed.profiled] * 3


def test_it_finds_every_test_of_the_card_with_only_what_the_pack_has():
    def collected(script, paths):
        command = [sys.executable, "-c", f"import sys, pytest; {script}; exit(pytest.main())"]
        command += ["--collect-only", *gpu_check.PYTEST, *paths, *gpu_check.ON_THE_CARD]
        lines = subprocess.check_output(command, cwd=gpu_check.ROOT, text=True).splitlines()
        return {line for line in lines if line.startswith("tests") and "::" in line}

    found = collected(f"sys.modules.update(dict.fromkeys({NOT_IN_THE_PACK}))", gpu_check.TESTS)
    assert len(found) > 100
    assert found == collected("pass", ["tests"])


def test_slow_work_is_stopped(results):
    commands = {"slow": ["sleep", "600"], "broken": ["false"]}
    gpu_check.side_by_side(commands, results, time.monotonic() + 0.5)
    gpu_check.side_by_side({"late": ["true"]}, results, time.monotonic())
    assert results.read() == {"slow": gpu_check.STOPPED, "broken": FAILED}

    def sleep():
        return sum(time.sleep(0.01) is None for _ in range(3000))

    with pytest.raises(OutOfTime), time_limit(0.01):
        sleep()
    assert gpu_profile.profile(EmulatedDevice(), sleep, 0.01)["finished"] is False


def test_the_gpu_wins_from_the_first_size_that_repays_its_start_up():
    works = [backend_speed.corpus(Size.of(10**power), None) for power in (8, 7, 6)]
    for work, saved in zip(works, (9, 0.5, -0.1), strict=True):
        work.timings = {"cupy": Timing(1, ("rules",)), "numba": Timing(1 + saved, ("rules",))}
    sizes = [backend_speed.switch_over(works, start_up) for start_up in (0.4, 2, 10)]
    assert sizes == [19 * 10**7, 19 * 10**8, None]


def test_generated_reviews_are_as_long_as_imdbs():
    lengths = datasets.generated_reviews(500)["text"].str.len_bytes()
    assert lengths.mean() == pytest.approx(backend_speed.BYTES_A_REVIEW, rel=0.2)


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
