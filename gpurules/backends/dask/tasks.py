"""A wrapper of Dask's client, which turns lost work into `BackendError`. It imports Dask late."""

import importlib
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

from gpurules.backends.engine.steps import Result, Steps
from gpurules.errors import BackendError, InputError

Future: TypeAlias = Any
"""A result that stays on a worker. Dask computes it again if that worker is lost."""
Call = tuple[str, tuple[Any, ...]]
"""The name of a method of `Shard`, and its arguments."""
Conversation: TypeAlias = Steps[Call, Result]
"""A generator whose steps are round trips. The reply to a call has each shard's answer."""

PATIENCE = 60.0
"""How many seconds a cluster may be without workers before a fit gives up."""
POLL, GLANCE = 1.0, 0.005


class Cluster:
    """The cluster of the current `distributed.Client`."""

    def __init__(self) -> None:
        self._dask = _distributed()
        try:
            self.client = self._dask.get_client()
        except ValueError:
            raise BackendError(
                "a Dask collection needs a cluster: create a dask.distributed.Client first, "
                "or pass X.compute() to fit on this machine"
            ) from None

    def workers(self) -> list[str]:
        """The addresses of the workers, once there is one."""
        deadline = time.monotonic() + PATIENCE
        while self.client.status == "running" and time.monotonic() < deadline:
            if addresses := sorted(self.client.nthreads()):
                return addresses
            time.sleep(POLL / 10)
        if self.client.status != "running":
            raise BackendError("the connection to the Dask scheduler was lost")
        raise BackendError(f"the Dask cluster has had no workers for {PATIENCE:g} seconds")

    @contextmanager
    def keeping_workers(self) -> Iterator[None]:
        """A context in which an adaptive cluster may grow, but does not shrink."""
        from gpurules.backends.dask.keeping import KeepWorkers

        self.client.register_plugin(plugin := KeepWorkers(self.client.id))
        try:
            yield
        finally:
            if self.client.status == "running":
                self.client.unregister_scheduler_plugin(plugin.name)

    def submit(self, work: Callable[..., Any], *arguments: Any, on: str | None = None) -> Future:
        """Run a task. Futures among the arguments, and in lists of them, become their results."""
        place = {} if on is None else {"workers": [on], "allow_other_workers": True}
        return self.client.submit(work, *arguments, pure=False, **place)

    def map(
        self, work: Callable[..., Any], /, *arguments: Sequence[Any], **same: Any
    ) -> list[Future]:
        """`submit` for each position of the ``arguments``."""
        futures: list[Future] = self.client.map(partial(work, **same), *arguments, pure=False)
        return futures

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        """Wait for the results, or raise the first error. Unlike Dask, give up without workers."""
        checked = time.monotonic()
        try:
            for future in futures:
                # Dask's timeout is not used, because its traceback would keep the callers' futures
                # alive, and with them their rows.
                while not future.done():
                    time.sleep(GLANCE)
                    if time.monotonic() > checked + POLL:
                        self.workers()
                        checked = time.monotonic()
                if future.status in ("error", "cancelled"):
                    future.result()
            return list(self.client.gather(list(futures)))
        except (CancelledError, self._dask.KilledWorker) as error:
            raise unrecoverable(error) from error

    def fetch(self, future: Future) -> Any:
        return self.gather([future])[0]


def unrecoverable(cause: object) -> BackendError:
    said = " ".join(str(cause).split()) or type(cause).__name__
    return BackendError(
        f"a partition was lost and cannot be rebuilt, so there is no result: {said}"
    )


@contextmanager
def connected(scheduler: str | None, n_workers: int | None) -> Iterator[Cluster]:
    """Connect to the scheduler at an address, or else run local workers until the block ends."""
    dask = _distributed()
    # A signal ends the command at once. Python then frees the leaked semaphores, and this silences
    # its warning about them.
    sys.warnoptions.append("ignore:resource_tracker")
    with ExitStack() as stack:
        stack.callback(sys.warnoptions.pop)
        local = None if scheduler else stack.enter_context(local_cluster(n_workers or 1))
        try:
            # The workers of another cluster may be out of reach, except through its scheduler.
            stack.enter_context(dask.Client(scheduler or local, direct_to_workers=not scheduler))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
        yield Cluster()


def local_cluster(n_workers: int, **settings: Any) -> Any:
    """Start worker processes that share this machine's cores, and listen only on loopback."""
    from joblib import cpu_count

    # Dask serves HTTP even without a dashboard, and would warn if its usual port were taken.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    defaults = {
        "threads_per_worker": max(1, cpu_count() // max(n_workers, 1)),
        # A limit of an even share of the memory would only kill the fullest worker.
        "memory_limit": 0,
        "silence_logs": logging.CRITICAL,
    }
    return _distributed().LocalCluster(
        n_workers=n_workers,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
        **defaults | settings,
    )


def _distributed() -> Any:
    try:
        return importlib.import_module("distributed")
    except ImportError as error:
        raise BackendError(f"{error}; install the extra 'dask'") from None
