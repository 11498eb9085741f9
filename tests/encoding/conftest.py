import pytest

from gpurules.backends.arrays.device import HOST
from gpurules.encoding import inputs
from gpurules.encoding.inputs import cells as values
from gpurules.encoding.labels import targets
from tests.cuda.devices import StrictDevice
from tests.encoding.helpers import DeviceMatrix


class CountingDevice(StrictDevice):
    downloaded = 0

    def download(self, array):
        self.downloaded += array.size
        return super().download(array)


@pytest.fixture
def device(monkeypatch):
    """A device other than the host, with nothing but the array API standard."""
    strict = CountingDevice()

    def device_of(data):
        held = isinstance(data, DeviceMatrix) or type(data).__module__.startswith(
            "array_api_strict"
        )
        return strict if held else HOST

    for module in (inputs, targets, values):
        monkeypatch.setattr(module, "device_of", device_of)
    return strict
