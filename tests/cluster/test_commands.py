"""``--scheduler`` and ``--workers``."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.cluster.data import table

JOB = ("--target", "y", "--backend", "numpy", "--set", "max_rules=6")


@pytest.fixture
def files(run):  # noqa: F811
    """The same rows as all.jsonl and all.parquet, and in parts/. One part is empty."""
    X, y = table()
    frame = pl.from_pandas(X[["real", "gappy", "colour", "late", "note"]].assign(y=y))
    Path("parts").mkdir()
    for name, rows in {
        "all": frame,
        "parts/0": frame[:90],
        "parts/1": frame[:0],
        "parts/2": frame[90:],
    }.items():
        rows.write_parquet(f"{name}.parquet")
        lines = ({k: v for k, v in row.items() if v is not None} for row in rows.to_dicts())
        Path(f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return run


@pytest.fixture
def remote(client):
    return "--scheduler", client.scheduler.address


@pytest.mark.parametrize(("suffix", "text"), [("jsonl", ()), ("parquet", ("--text", "note"))])
def test_files_in_parts_give_the_model_and_predictions_of_one_file(files, remote, suffix, text):
    whole, parts = f"all.{suffix}", f"parts/*.{suffix}"
    here = files("fit", whole, *JOB, *text, "-o", "here.json")
    there = files("fit", parts, *JOB, *text, *remote, "-o", "there.json")
    assert (there.code, there.out) == (0, here.out)
    assert "from 240 rows" in there.err
    assert there.err.endswith("backend dask\n")
    assert Path("there.json").read_text() == Path("here.json").read_text()
    expected = files("predict", "here.json", whole, "--proba").rows()
    assert files("predict", "here.json", "parts/*.parquet", "--proba", *remote).rows() == expected


def test_weights_in_parts_give_the_model_of_one_file(files, remote):
    for path in [Path("all.parquet"), *Path("parts").glob("*.parquet")]:
        rows = pl.read_parquet(path)
        rows.with_columns(n=1 + 3 * (pl.col("real").fill_null(0) > 0)).write_parquet(path)
    here = files("fit", "all.parquet", *JOB, "--weight", "n")
    there = files("fit", "parts/*.parquet", *JOB, "--weight", "n", *remote)
    assert (there.code, there.out) == (0, here.out)
    assert here.out != files("fit", "all.parquet", *JOB, "--drop", "n").out
    pl.read_parquet("parts/2.parquet").drop("n").write_parquet("parts/2.parquet")
    files("fit", "parts/*.parquet", *JOB, "--weight", "n", *remote).assert_refused("2.parquet")


def test_bad_files_and_options_are_refused(files, remote):
    files("fit", "none/*", *JOB, *remote).assert_refused("matches no file")
    files("fit", "parts/*", *JOB, *remote, "--workers", 2).assert_refused("not both")
    files("fit", "parts/*", *JOB, "--workers", 0).assert_refused("at least 1")
    files("fit", "parts/*", *JOB, *remote, "-o", "parts/2.jsonl").assert_refused("also an input")
    files("fit", "parts/1.*", *JOB, *remote).assert_refused("no rows in any")
    Path("parts/3.jsonl").write_text('{"y": "ham", "real": "tall"}\n')
    files("fit", "parts/*.jsonl", *JOB, *remote).assert_refused("but String in")
    Path("parts/3.jsonl").write_text('{"y": "ham"}\n{"y"')
    files("fit", "parts/*.jsonl", *JOB, *remote).assert_refused("3.jsonl: line 2")


PROGRAM = """
import sys, time
from gpurules import RuleClassifier
from gpurules.cli import main

def learn(*_):
    print("ready", flush=True)
    if sys.stdin.readline() == "fail\\n":
        raise OSError("it failed")

RuleClassifier._learn = learn
sys.exit(main())
"""


@pytest.mark.parametrize(("ending", "code"), [("error", 2), ("signal", 128 + signal.SIGTERM)])
def test_own_workers_listen_on_loopback_and_end_with_the_command(files, ending, code):
    command = [sys.executable, "-c", PROGRAM, "fit", "parts/*.parquet", *JOB, "--workers", "1"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            family = [psutil.Process(child.pid), *psutil.Process(child.pid).children(True)]
            sockets = [own for process in family for own in process.net_connections()]
            assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}
            if ending == "signal":
                child.terminate()
            _, errors = child.communicate("fail\n" * (ending == "error") or None, timeout=30)
        finally:
            child.kill()
    assert (child.returncode, errors) == (code, "Error: it failed\n" * (ending == "error"))
    _, alive = psutil.wait_procs(family, timeout=1)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
