"""Threads for compiled loops.

They are Python's own, running kernels that release the GIL. Numba's thread pools are each unsafe
either after a fork or under concurrent fits, and both are usual around scikit-learn.

Work is measured in *entries*: the time that it takes to count so many of them.
"""

import gc
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

ENTRIES_A_THREAD = 100_000
"""What each thread costs a step: it is woken, and takes its turn with the GIL."""
PARTS_A_THREAD = 8
N_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
OBJECTS_A_COLLECTION = 100_000


def thread_count(n_jobs: int | None) -> int:
    """All cores by default; a negative number counts back from them, as in scikit-learn."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count  # Slow to import, and a small prediction never asks.

    return max(1, int(cpu_count()) + 1 + (n_jobs or -1))


class ThreadPool:
    def __init__(self, n_jobs: int | None) -> None:
        self.most = thread_count(n_jobs)
        self._pool = ThreadPoolExecutor(self.most)

    def close(self) -> None:
        self._pool.shutdown()

    def count_for(self, n_entries: float, entries_each: float = 0) -> int:
        """How many threads finish this work soonest, if each adds ``entries_each`` of serial work.

        With n threads it takes ``work / n + cost * n``, which is least at the square root of
        ``work / cost``. Further cores stay idle, and so never slow a step down.
        """
        best = int(math.sqrt(n_entries / (ENTRIES_A_THREAD + entries_each)))
        return max(1, min(best, self.most, N_CORES))

    def run(self, work: Callable[[int], object], n_threads: int) -> None:
        """Call ``work`` with each thread's number. The caller is thread 0."""
        if n_threads == 1:
            work(0)
            return
        others = [self._pool.submit(work, thread) for thread in range(1, n_threads)]
        try:
            work(0)
            for thread, other in enumerate(others, 1):
                if other.cancel():  # No core has been free for it yet, and this one is.
                    work(thread)
        finally:
            errors = [other.exception() for other in others if not other.cancel()]
        for error in filter(None, errors):
            raise error

    def each(
        self, work: Callable[[Task, int], Result], tasks: Sequence[Task], n_threads: int
    ) -> list[Result]:
        """The result of ``work`` on each task and the number of the thread that was free for it.

        If tasks fail, the error is that of the earliest, as it would be on one thread.
        """
        if min(n_threads, len(tasks)) <= 1:
            return [work(task, 0) for task in tasks]
        waiting, results, errors = enumerate(tasks), dict[int, Result](), dict[int, BaseException]()

        def take_tasks(thread: int) -> None:
            while not errors and (taken := next(waiting, None)):
                try:
                    results[taken[0]] = work(taken[1], thread)
                except BaseException as error:  # An interrupt, too, must stop the other threads.
                    errors[taken[0]] = error

        self.run(take_tasks, min(n_threads, len(tasks)))
        if errors:
            raise errors[min(errors)]
        return [results[number] for number in range(len(tasks))]

    def split(
        self, work: Callable[[int, int], Result], size: int, n_entries: float
    ) -> list[Result]:
        """The result of ``work`` on the start and the stop of each part of a range."""
        if (n_threads := self.count_for(n_entries)) == 1:
            return [work(0, size)]
        return self.each(lambda part, _: work(*part), parts(size, n_threads, n_entries), n_threads)


def parts(
    size: int, n_threads: int, n_entries: float, entries_each: float = 0
) -> list[tuple[int, int]]:
    """Long work has more parts than threads, so that a slow core does not hold the others up."""
    shortest = PARTS_A_THREAD * (ENTRIES_A_THREAD + entries_each)
    n_each = min(math.ceil(n_entries / n_threads / shortest), PARTS_A_THREAD)
    return list(pairwise(even_bounds(size, max(min(n_threads * n_each, size), 1))))


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> list[Result]:
    """`ThreadPool.each`, for tasks that are each worth a thread."""
    if len(tasks) < 2 or n_jobs == 1:
        return list(map(work, tasks))
    with closing(ThreadPool(n_jobs)) as threads:
        return threads.each(lambda task, _: work(task), tasks, threads.most)


def even_bounds(size: int, n_parts: int) -> list[int]:
    return [size * part // n_parts for part in range(n_parts + 1)]


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Python's garbage collector runs less often within it, since no thread can share that work.

    A search makes many short-lived objects, and a full collection can take a tenth of a second
    once scikit-learn and Numba are loaded.
    """
    first, *later = gc.get_threshold()
    if not 0 < first < OBJECTS_A_COLLECTION:  # The user, or another fit, has seen to it.
        yield
        return
    gc.set_threshold(OBJECTS_A_COLLECTION, *later)
    try:
        yield
    finally:
        gc.set_threshold(first, *later)
