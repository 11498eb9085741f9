"""Runs each contestant in a process of its own, under a cap. It reads Linux's /proc for memory."""

import json
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.speed import storage
from benchmarks.speed.contestants import ROOT, Contestant
from benchmarks.speed.data import Data

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
UNTIMED_SECONDS = 600  # for loading, compiling and scoring
LONG_SECONDS = 10  # no run is begun after this long, so a slow contestant has one
SHORT_SECONDS = 0.5  # a very quick contestant is repeated for this long


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Result:
    contestant: str
    data: str
    metric: str
    runs: list[float]
    peak_bytes: int
    extra_bytes: int | None
    """The peak, less what the process held once it had loaded the data and warmed up."""
    capped: bool = False
    """Its only run was stopped, so its time and memory are lower bounds."""
    score: float | None = None
    size: int | None = None
    conditions: int | None = None
    steps: int | None = None
    host_seconds: float | None = None
    version: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)


class Process:
    def __init__(self, popen: subprocess.Popen[str]) -> None:
        self.popen = popen

    def hear(self, seconds: float = UNTIMED_SECONDS) -> Any:
        if not select.select([self.popen.stdout], [], [], seconds)[0]:
            raise TimeoutError(f"no answer in {seconds} s")
        if not (line := self.popen.stdout.readline()):
            raise ChildProcessError(f"it exited with {self.popen.wait()}")
        return json.loads(line)

    def ask(self, order: str, seconds: float = UNTIMED_SECONDS) -> Any:
        print(order, file=self.popen.stdin, flush=True)
        return self.hear(seconds)

    def memory(self, figure: str) -> int:
        status = Path(f"/proc/{self.popen.pid}/status").read_text()
        return 1024 * int(re.search(rf"{figure}:\s*(\d+)", status)[1])


@contextmanager
def started(contestant: Contestant, folder: Path) -> Iterator[Process]:
    with subprocess.Popen(
        [*contestant.command, str(folder)],
        cwd=ROOT,
        env=os.environ | dict.fromkeys(THREAD_LIMITS, str(contestant.threads)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that its own children can be stopped with it
    ) as popen:
        try:
            yield Process(popen)
        finally:
            if popen.poll() is None:
                os.killpg(popen.pid, signal.SIGKILL)


@dataclass
class Arena:
    """Cases share data and measurements: each is made once."""

    scratch: Path
    repeats: int
    cap: float
    released: Path | None = None
    """A folder with the source of an earlier version."""
    results: dict[tuple[Contestant, Data], Result] = field(default_factory=dict)
    _folders: dict[Data, Path] = field(default_factory=dict)

    def measure(self, contestant: Contestant, data: Data) -> Result:
        if (contestant, data) not in self.results:
            folder = self.folder(data)
            print(f"  timing {contestant.name} on {data}", file=sys.stderr, flush=True)
            try:
                with started(contestant, folder) as process:
                    self.results[contestant, data] = self._result(process, contestant, data)
            except OSError as error:
                raise Failed(f"{contestant.name} on {data}: {error}") from error
        return self.results[contestant, data]

    def folder(self, data: Data) -> Path:
        if data not in self._folders:
            self._folders[data] = Path(tempfile.mkdtemp(dir=self.scratch))
            data.write(self._folders[data])
        return self._folders[data]

    def _result(self, process: Process, contestant: Contestant, data: Data) -> Result:
        process.hear()
        held = process.memory("VmRSS")
        runs = self._runs(process)
        peak = process.memory("VmHWM")
        result = Result(contestant.name, str(data), data.metric, runs, peak, peak - held)
        if not runs:
            return replace(result, runs=[self.cap], capped=True)
        report = process.ask("report")
        if "predictions" in report:
            report["score"] = self._score(data, report.pop("predictions"))
        if "peak_bytes" in report:  # that of another process
            report["extra_bytes"] = None
        return replace(result, **report)

    def _runs(self, process: Process) -> list[float]:
        """None at all if the first reaches the cap."""
        try:
            runs = [process.ask("run", self.cap)]
        except TimeoutError:
            return []
        while sum(runs) < (LONG_SECONDS if len(runs) < self.repeats else SHORT_SECONDS):
            runs.append(process.ask("run"))
        return runs

    def _score(self, data: Data, predictions: list[Any]) -> float:
        truth = storage.labels(self.folder(data), "test")
        if data.metric == "micro-F1":
            return float(f1_score(truth.ravel(), predictions))
        if data.metric == "AUC":
            return float(roc_auc_score(truth, predictions))
        if data.metric == "F1":
            return float(f1_score(truth, np.array(predictions).astype(int)))
        return float(np.mean(np.array(predictions).astype(str) == truth.astype(str)))
