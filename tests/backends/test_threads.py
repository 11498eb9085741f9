"""Tasks that are shared out among threads."""

import gc
import threading
from contextlib import closing
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.backends.arrays.threads import (
    ENTRIES_A_THREAD,
    ThreadPool,
    fewer_collections,
    in_threads,
)


@given(work=st.floats(0, 1e12), each=st.floats(0, 1e7), most=st.integers(1, 128))
def test_more_cores_never_lengthen_a_step(work, each, most):
    def time_on(n_cores):
        with (
            closing(ThreadPool(128)) as threads,
            patch(f"{ThreadPool.__module__}.N_CORES", n_cores),
        ):
            n = threads.count_for(work, each)
        assert 1 <= n <= n_cores
        return work / n + n * (ENTRIES_A_THREAD + each)

    assert time_on(most + 1) <= time_on(most) <= time_on(1)


@given(size=st.integers(0, 200), work=st.sampled_from([0, 1e6, 1e12]), most=st.integers(1, 9))
def test_a_split_covers_its_range_once(size, work, most):
    met = []
    with closing(ThreadPool(most)) as threads:
        threads.split(lambda start, stop: met.extend(range(start, stop)), size, work)
    assert sorted(met) == list(range(size))


def test_the_caller_does_the_work_that_no_thread_is_free_for():
    with closing(ThreadPool(1)) as threads:
        done, workers = threading.Event(), {}
        threads._pool.submit(done.wait)
        threads.run(lambda k: workers.setdefault(k, threading.get_ident()), 3)
        done.set()
    assert workers == dict.fromkeys(range(3), threading.get_ident())


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_once_every_thread_has_ended(failing):
    all_started, ended = threading.Barrier(3), []

    def work(thread):
        all_started.wait()
        if thread == failing:
            raise KeyError(thread)
        ended.append(thread)

    with closing(ThreadPool(3)) as threads:
        with pytest.raises(KeyError):
            threads.run(work, 3)
        assert len(ended) == 2


@pytest.mark.parametrize("n_jobs", [1, 3, None])
@pytest.mark.parametrize("n_tasks", [0, 1, 50])
def test_results_are_in_the_order_of_the_tasks(n_jobs, n_tasks):
    assert in_threads(str, range(n_tasks), n_jobs) == list(map(str, range(n_tasks)))


def test_the_earliest_error_is_raised_and_no_more_tasks_are_begun():
    begun, second_failed = [], threading.Event()

    def fail(task):
        begun.append(task)
        second_failed.set() if task else second_failed.wait(10)
        raise ValueError(task)

    with pytest.raises(ValueError, match=r"^0$"):
        in_threads(fail, range(9), 2)
    assert sorted(begun) == [0, 1]


@pytest.mark.parametrize("usual", [0, 700])
def test_fits_that_overlap_leave_the_collector_as_it_was(usual):
    before, one, other = gc.get_threshold(), fewer_collections(), fewer_collections()
    gc.set_threshold(usual)
    try:
        one.__enter__()
        other.__enter__()
        assert (gc.get_threshold()[0] > usual) == bool(usual)
        one.__exit__(None, None, None)
        other.__exit__(None, None, None)
        assert gc.get_threshold() == (usual, *before[1:])
    finally:
        gc.set_threshold(*before)
