"""Time one fit on two workers of one thread each, against the local backend on two threads.

Each side runs in a fresh process, reads the same generated corpus from disk, and is warmed up.
Every worker imports this module, so the estimators, which workers do not need, are imported late.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse

from gpurules.backends.dask.engine import ClusterEngine
from gpurules.backends.dask.tasks import local_cluster

N_WORKERS = 2
N_PARTITIONS = 16
WARM_UP = 200_000  # entries: enough to load every kernel
MOST_TIME, MOST_MEMORY, MOST_CLIENT_MB = 1.5, 0.65, 500
Figures = dict[str, Any]


def main(arguments: Sequence[str] | None = None) -> int:
    from gpurules.bench.timing import Size, hardware
    from gpurules.estimators import DEFAULT_LEARNER, LEARNERS

    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--entries", type=lambda text: int(float(text)), default=10**8)
    parser.add_argument("--learner", choices=LEARNERS, default=DEFAULT_LEARNER)
    options = parser.parse_args(arguments)
    size = Size.of(options.entries)
    print(f"{options.learner}, {size}\n{hardware()}; load {os.getloadavg()[0]:.1f}", flush=True)
    with TemporaryDirectory() as name:
        folder = Path(name)
        n_rows = in_new_process(write_corpus, folder, size)
        job = (options.learner, folder, n_rows, size.n_terms)
        local, spread = in_new_process(fit_here, *job), in_new_process(fit_on_workers, *job)
    return report(local, spread)


def report(local: Figures, spread: Figures) -> int:
    """Print the figures. 1 if a target is missed or the rules differ."""
    slowdown, share = spread["seconds"] / local["seconds"], spread["worker"] / local["peak"]
    traffic, n_steps = spread["traffic"], spread["steps"]
    print(
        f"local:   {local['seconds']:.1f} s, CPU {local['cpu']:.1f} s, peak {local['peak']:.0f} MB"
    )
    print(
        f"cluster: {spread['seconds']:.1f} s, CPU of the workers {spread['cpu']:.1f} s, "
        f"peak of a worker {spread['worker']:.0f} MB"
    )
    print(
        f"{len(spread['rules'])} rules, {n_steps} steps, {traffic.round_trips} round trips; "
        f"a worker and step: {traffic.bytes_sent / n_steps / N_WORKERS:,.0f} bytes out, "
        f"{traffic.bytes_received / n_steps / N_WORKERS:,.0f} back\n"
        f"{traffic.bytes_to_replay:,} bytes to replay after a lost worker\n"
        f"an empty round trip {spread['latency'] * 1000:.1f} ms; "
        f"the client's CPU time {spread['client_seconds']:.1f} s"
    )
    checks = {
        "the same rules": local["rules"] == spread["rules"],
        f"time {slowdown:.2f} of the local, at most {MOST_TIME}": slowdown <= MOST_TIME,
        f"memory {share:.0%} of the local, at most {MOST_MEMORY:.0%}": share <= MOST_MEMORY,
        f"client {spread['peak']:.0f} MB, under {MOST_CLIENT_MB}": spread["peak"] < MOST_CLIENT_MB,
    }
    for check, holds in checks.items():
        print("ok    " if holds else "MISSED", check)
    return int(not all(checks.values()))


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_corpus(folder: Path, size: Any) -> int:
    corpus = size.corpus()
    arrays = {"offsets": corpus.matrix.offsets, "items": corpus.matrix.items, "y": corpus.labels}
    for name, array in arrays.items():
        array.tofile(folder / name)
    return corpus.matrix.n_rows


def read(file: Path, dtype: type, start: int, stop: int) -> Any:
    return np.fromfile(file, dtype, stop - start, offset=start * np.dtype(dtype).itemsize)


def read_rows(folder: Path, start: int, stop: int, n_terms: int) -> Any:
    offsets = read(folder / "offsets", np.int64, start, stop + 1)
    items = read(folder / "items", np.int32, offsets[0], offsets[-1])
    offsets = (offsets - offsets[0]).astype(np.int32 if len(items) < 2**31 else np.int64)
    entries = (np.ones(len(items), np.bool_), items, offsets)
    return scipy.sparse.csr_matrix(entries, (stop - start, n_terms))


def peak_mb() -> float:
    """Of this process, on Linux. `getrusage` would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def prepared(learner: str, n_jobs: int | None) -> tuple[Any, Any, Any]:
    """The estimator, and a small ``X`` and ``y`` to warm it up on."""
    from gpurules.bench.timing import Size
    from gpurules.estimators import LEARNERS

    small = Size.of(WARM_UP)._replace(n_classes=3).corpus()
    X = scipy.sparse.csr_matrix(small.to_scipy())
    return LEARNERS[learner](backend="numba", n_jobs=n_jobs), X, small.labels


def fit_here(learner: str, folder: Path, n_rows: int, n_terms: int) -> Figures:
    estimator, X, y = prepared(learner, N_WORKERS)
    estimator.fit(X, y)
    start, used = time.perf_counter(), time.process_time()
    estimator.fit(read_rows(folder, 0, n_rows, n_terms), read(folder / "y", np.int64, 0, n_rows))
    times = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - used}
    return times | {"peak": peak_mb(), "rules": estimator.rules_}


def fit_on_workers(learner: str, folder: Path, n_rows: int, n_terms: int) -> Figures:
    import dask.array as da
    from dask import delayed
    from distributed import Client

    xs, ys = [], []
    for a, b in itertools.pairwise(n_rows * k // N_PARTITIONS for k in range(N_PARTITIONS + 1)):
        rows, meta = delayed(read_rows)(folder, a, b, n_terms), scipy.sparse.csr_matrix((0, 0))
        xs.append(da.from_delayed(rows, (b - a, n_terms), meta=meta))
        ys.append(da.from_delayed(delayed(read)(folder / "y", np.int64, a, b), (b - a,), np.int64))
    estimator, X, y = prepared(learner, None)
    figures: Figures = {}
    close = ClusterEngine.close

    def note_and_close(engine: ClusterEngine) -> None:
        shards = engine.backend.shards
        figures.update(steps=engine.n_steps, traffic=shards.traffic)
        shards.traffic = type(shards.traffic)()
        figures["latency"] = statistics.median(_seconds(shards.ask, []) for _ in range(9))
        close(engine)

    with (
        local_cluster(N_WORKERS, threads_per_worker=1) as cluster,
        Client(cluster, direct_to_workers=True) as client,
        mock.patch.object(ClusterEngine, "close", note_and_close),
    ):
        estimator.fit(da.from_array(X, (500, -1), asarray=False), da.from_array(y, 500))
        used, by_workers = time.process_time(), sum(client.run(time.process_time).values())
        figures["seconds"] = _seconds(estimator.fit, da.concatenate(xs), da.concatenate(ys))
        figures["client_seconds"] = time.process_time() - used
        figures["cpu"] = sum(client.run(time.process_time).values()) - by_workers
        figures["worker"] = max(client.run(peak_mb).values())
    return figures | {"peak": peak_mb(), "rules": estimator.rules_}


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    raise SystemExit(main())
