"""Keeps an adaptive cluster from shrinking during a fit. Importing this module imports Dask."""

from typing import Any
from uuid import uuid4

from distributed import SchedulerPlugin


class KeepWorkers(SchedulerPlugin):  # type: ignore[misc]
    """A shard's steps are not tasks, so the scheduler would retire its worker as idle."""

    def __init__(self, client: str) -> None:
        self.client, self.name = client, f"gpurules-fit-{uuid4()}"

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        # A client that was killed cannot take the plugin away, and must not hold the workers.
        return [] if self.client in scheduler.clients else workers
