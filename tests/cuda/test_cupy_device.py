"""Finding and choosing a GPU, and what happens when CuPy fails."""

import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.sparse

import gpurules
from gpurules import BackendError, NegationRuleClassifier
from gpurules.backends.engine import selection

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
    model.fit(fake.cupy_array(X, gpu=1), Y)
    assert fake.RawModule.launched_on == {number}
    predicted = model.predict(fake.cupy_array(X, gpu=1))
    assert (predicted.device.id, fake.MODULE.asnumpy(predicted).tolist()) == (1, Y)


def test_a_gpu_that_is_not_there_is_named(fake):
    with pytest.raises(BackendError, match="no GPU 2: CUDA finds 2"):
        NegationRuleClassifier(backend="cupy:2").fit(X, Y)


def test_the_survey_names_the_card(fake):
    assert selection.survey()[-1] == ("cupy", True, "CuPy 14.1.0 on GPU 0")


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


@pytest.mark.parametrize("version", ["13.6.0", "14.0.1"])
def test_an_old_cupy_is_refused_with_the_reason(fake, version):
    reason = rf"needs CuPy 14\.1\.0 or later, not {version}"
    with mock.patch.object(fake.MODULE, "__version__", version):
        for backend, data in [("cupy", X), ("auto", fake.cupy_array(X))]:
            with pytest.raises(BackendError, match=reason):
                NegationRuleClassifier(backend=backend).fit(data, Y)


@pytest.mark.parametrize(("limit", "expected"), [(0, 2**30 + 700), (5000, 4700)])
def test_free_memory_is_that_of_the_pool_in_use(fake, limit, expected):
    pool = fake.MemoryPool(free=700, used=300, limit=limit)
    with mock.patch.object(fake.MODULE.cuda, "get_allocator", return_value=pool.malloc):
        assert fake.cupy_device.CupyDevice().free_bytes() == expected


@pytest.mark.parametrize("in_pool", [0, 10**8, 2**30 + 12345, 2**31 - 10**6])
@pytest.mark.parametrize("error", [MemoryError, RuntimeError])
def test_free_memory_is_found_in_another_librarys_pool_without_growing_it(fake, in_pool, error):
    outside = 10**6

    def allocate(size):
        assert size > outside
        if size > in_pool:
            raise error("out of memory")

    with (
        mock.patch.object(fake.MODULE.cuda, "get_allocator", return_value=allocate),
        mock.patch.object(fake.Gpu, "mem_info", (outside, 2**31)),
    ):
        free = fake.cupy_device.CupyDevice().free_bytes()
    assert 0.99 * max(in_pool, outside) <= free <= max(in_pool, outside)


def test_no_running_sum_is_as_long_as_the_entries(fake):
    dense = np.random.default_rng(0).random((30, 20)) < 0.7
    matrix = scipy.sparse.csr_array(dense)
    matrix.indices = 19 - matrix.indices  # unsorted rows must be searched for repeats
    model = NegationRuleClassifier(max_conditions=1)
    with mock.patch.object(fake, "LONGEST_SCAN", matrix.nnz // 2):
        found = model.fit(fake.csr_matrix(matrix), dense[:, 0]).rules_
    assert found == model.fit(matrix, dense[:, 0]).rules_


def test_the_stand_in_refuses_work_on_a_gpu_that_is_not_the_current_one(fake):
    with pytest.raises(ValueError, match="on GPU 1, but the current one is 0"):
        fake.cupy_array(X, gpu=1) + 1


@pytest.mark.parametrize("allocator", ["CuPy", "RMM"])
def test_running_out_of_memory_in_mid_fit_gives_the_bytes_needed_and_free(fake, allocator):
    kind = fake.OutOfMemoryError if allocator == "CuPy" else MemoryError
    full = kind("Out of memory allocating 4,096 bytes")
    with (
        mock.patch("gpurules.backends.cuda.backend.CudaBackend.reduce", side_effect=full),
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
