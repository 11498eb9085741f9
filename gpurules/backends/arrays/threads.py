"""The thread pool that shares out all the work on the host.

It uses Python's threads to run kernels that release the GIL. Each of Numba's threading layers is
unsafe either after a fork or under concurrent fits, and both are usual around scikit-learn.

Work is measured in *entries*: one unit is the time that it takes to count one item of one row.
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
"""The overhead of one thread in one step, for waking it and for its turn with the GIL."""
PARTS_A_THREAD = 8
N_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
OBJECTS_A_COLLECTION = 100_000


def thread_count(n_jobs: int | None) -> int:
    """Interpret ``n_jobs``: None means all cores, and -2 all but one, as in scikit-learn."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    # joblib is slow to import, and a small prediction never gets here.
    from joblib import cpu_count

    return max(1, int(cpu_count()) + 1 + (n_jobs or -1))


class ThreadPool:
    """A pool in which the caller works too, and which uses only as many threads as pay."""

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
                # No other thread has started this part yet, so the caller does it.
                if other.cancel():
                    work(thread)
        finally:
            errors = [other.exception() for other in others if not other.cancel()]
        for error in filter(None, errors):
            raise error

    def each(
        self, work: Callable[[Task, int], Result], tasks: Sequence[Task], n_threads: int
    ) -> list[Result]:
        """Call ``work(task, thread)`` for each task on the next free thread, and list the results.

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
        """Cut a range into parts, call ``work(start, stop)`` on each, and list the results."""
        if (n_threads := self.count_for(n_entries)) == 1:
            return [work(0, size)]
        return self.each(lambda part, _: work(*part), parts(size, n_threads, n_entries), n_threads)

    def share_out(
        self,
        work: Callable[[int, slice], object],
        sizes: Sequence[float],
        n_threads: int,
        count_sharing: Callable[[int], int],
        tolerance: float,
    ) -> None:
        """Call ``work`` with each job, the largest first, and the slice of threads that do it.

        ``sizes`` has the work of each job. A job that exceeds ``tolerance`` times a thread's fair
        part of the remaining work would keep the other threads waiting, so ``count_sharing(job)``
        threads share its rows. Every other job goes whole to the next free thread.
        """
        waiting, left = sorted(range(len(sizes)), key=sizes.__getitem__), sum(sizes)
        while waiting and sizes[waiting[-1]] * n_threads > tolerance * left:
            if (n_sharing := count_sharing(waiting[-1])) == 1:
                break
            left = max(left - sizes[waiting[-1]], 0)
            work(waiting.pop(), slice(n_sharing))
        n_threads = min(self.count_for(left), n_threads)
        self.each(lambda job, k: work(job, slice(k, k + 1)), waiting[::-1], n_threads)


def parts(
    size: int, n_threads: int, n_entries: float, entries_each: float = 0
) -> list[tuple[int, int]]:
    """Cut a range into the (start, stop) of parts for some threads.

    Long work gets more parts than threads, so that a slow core does not hold the others up.
    """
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
    """Run Python's garbage collector less often, since it stops all the threads.

    A search makes many short-lived objects, and a full collection can take a tenth of a second once
    scikit-learn and Numba are loaded.
    """
    first, *later = gc.get_threshold()
    # The user, or another fit, has already raised the threshold or turned collection off.
    if not 0 < first < OBJECTS_A_COLLECTION:
        yield
        return
    gc.set_threshold(OBJECTS_A_COLLECTION, *later)
    try:
        yield
    finally:
        gc.set_threshold(first, *later)
