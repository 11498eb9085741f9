import pytest

from tests.every_backend import on_a_card, real_gpu


@pytest.fixture(params=["emulated", on_a_card("cupy")])
def device_with(request):
    """Makes a device with a given tuning: the emulator, and then the real card."""

    def make(tuning):
        if request.param == "emulated":
            from tests.cuda.devices import EmulatedDevice

            return EmulatedDevice(tuning)
        device = real_gpu()
        device.tuning = tuning
        return device

    return make
