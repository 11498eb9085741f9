"""Finding and choosing a GPU, and what happens when CuPy fails."""

import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gpurules
from gpurules import BackendError, NegationRuleClassifier
from gpurules.backends import selection

X, Y = np.array([[1, 0], [0, 1], [1, 1]] * 2), [0, 1, 1] * 2


@pytest.fixture
def fake():
    from tests.cuda import fake_cupy

    with fake_cupy.installed():
        yield fake_cupy


@pytest.mark.parametrize(("backend", "number"), [("cupy", 0), ("cupy:0", 0), ("cupy:1", 1)])
def test_cupy_n_runs_on_that_gpu(fake, backend, number):
    assert NegationRuleClassifier(backend=backend).fit(X, Y).backend_ == "cupy"
    assert fake.RawModule.launched_on == {number}


@pytest.mark.parametrize(("backend", "number"), [("cupy", 1), ("cupy:0", 0)])
def test_data_on_a_gpu_stays_there_unless_another_is_named(fake, backend, number):
    model = NegationRuleClassifier(backend=backend)
    model.check_parameters()
    fake.RawModule.launched_on.clear()
    predicted = model.fit(fake.cupy_array(X, gpu=1), Y).predict(fake.cupy_array(X, gpu=1))
    assert fake.RawModule.launched_on == {number}
    assert (predicted.device.id, fake.MODULE.asnumpy(predicted).tolist()) == (1, Y)


def test_a_gpu_that_is_not_there_is_named(fake):
    with pytest.raises(BackendError, match="no GPU 2: CUDA finds 2"):
        NegationRuleClassifier(backend="cupy:2").fit(X, Y)


def test_the_survey_names_the_card(fake):
    assert selection.survey()[-1] == ("cupy", True, "CuPy stand-in on GPU 0")


def test_a_cupy_that_cannot_compile_fails_cupy_but_not_auto(fake):
    broken = mock.Mock(side_effect=OSError("libnvrtc.so.13:\n cannot open"))
    with (
        mock.patch.object(fake.RawModule, "get_function", broken),
        mock.patch.object(selection, "GPU_FROM_SIZE", 0),
    ):
        assert NegationRuleClassifier().fit(X, Y).backend_ in ("numpy", "numba")
        with pytest.raises(BackendError, match=r"OSError: libnvrtc\.so\.13: cannot open"):
            NegationRuleClassifier(backend="cupy").fit(X, Y)
    assert broken.call_count == 1


def test_a_kernel_that_does_nothing_fails_the_probe(fake):
    with mock.patch.object(fake.RawModule, "get_function", mock.Mock()):
        assert selection.survey()[-1] == ("cupy", False, "a test kernel gave a wrong result")


def test_running_out_of_memory_in_mid_fit_gives_the_bytes_needed_and_free(fake):
    full = fake.OutOfMemoryError("Out of memory allocating 4,096 bytes")
    with (
        mock.patch("gpurules.backends.cuda.backend.CudaBackend.best", side_effect=full),
        pytest.raises(BackendError, match=r"1,073,742,336 bytes free.*4,096 bytes"),
    ):
        NegationRuleClassifier(backend="cupy").fit(X, [0, 1, 0, 0, 1, 1])


def test_a_large_upload_takes_another_way_to_the_same_array(fake):
    device, strided = fake.cupy_device.CupyDevice(1), np.arange(12).reshape(3, 4).T
    with mock.patch.object(fake.cupy_device, "LARGEST_STAGED_UPLOAD", 8):
        uploaded = device.upload(strided)
    assert device.is_plain(uploaded, np.int64)
    assert not fake.cupy_device.CupyDevice(0).is_plain(uploaded, np.int64)
    np.testing.assert_array_equal(device.download(uploaded), strided)


def test_every_array_function_that_the_package_calls_is_in_cupy():
    from gpurules.backends.cuda.cupy_device import CupyDevice

    code = "".join(path.read_text() for path in Path(gpurules.__file__).parent.rglob("*.py"))
    used = set(re.findall(r"\bxp\.(\w+)", code))
    assert len(used) > 20
    assert [name for name in used if not hasattr(CupyDevice.xp, name)] == []


def test_the_stand_in_offers_only_what_cupy_has(fake):
    import cupy

    def compare(stand_in, real):
        for name, value in vars(stand_in).items():
            assert hasattr(real, name), name
            if isinstance(value, type(stand_in)):
                compare(value, getattr(real, name))

    compare(fake.MODULE, cupy)
    assert all(hasattr(cupy.cuda.Device, name) for name in ("id", "attributes", "mem_info"))


def test_the_cpu_never_imports_cupy_and_its_absence_is_explained():
    script = f"""
import sys, gpurules
for backend in ("numpy", "auto"):
    gpurules.NegationRuleClassifier(backend=backend).fit({X.tolist()}, {Y}).predict({X.tolist()})
assert "cupy" not in sys.modules
sys.modules["cupy"] = None
gpurules.NegationRuleClassifier(backend="cupy").fit({X.tolist()}, {Y})
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(r"BackendError: .*install the extra 'cuda12' or 'cuda13'", result.stderr)
