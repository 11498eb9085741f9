"""The hardware that the user allows, and the choice of a device for encoding host data."""

import sys
from dataclasses import dataclass

from gpurules.backends.arrays.device import HOST, Device
from gpurules.backends.cuda.device import CudaDevice
from gpurules.backends.engine import selection

GPU_FROM_BYTES = 2**26
"""The host encodes less text than this before a GPU would have started up."""


@dataclass(frozen=True)
class Hardware:
    """An estimator's three parameters about hardware. They never change a result."""

    backend: str = "auto"
    n_jobs: int | None = None
    memory_budget: int | None = None

    def device_for(self, n_bytes: int) -> Device:
        """The device that should encode this many bytes of host data.

        A GPU that cannot run is no error here. A fit has refused it before, and a model that was
        fitted on a GPU must still predict on a machine without one.
        """
        is_large = self.backend == "auto" and n_bytes >= GPU_FROM_BYTES
        if is_large or self.backend.startswith("cupy"):
            return selection.usable_gpu(self.backend) or HOST
        return HOST

    def room_on(self, device: Device) -> int:
        """The number of bytes that may be allocated on a device now."""
        free = device.free_bytes() if isinstance(device, CudaDevice) else sys.maxsize
        return int(min(self.memory_budget or free, free))


ANY_HARDWARE = Hardware()
"""The default, for a rule set that has no estimator to choose its hardware."""
