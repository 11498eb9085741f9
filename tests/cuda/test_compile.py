"""NVRTC compiles the shipped source for real cards, with the options that CuPy passes."""

import re
from functools import cache

import pytest

from gpurules.backends.cuda.source import COMPILER_OPTIONS, Tuning, signatures, source

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
SOURCE = source(Tuning())
every_card = pytest.mark.parametrize("architecture", [80, 90])


@cache
def compiled(architecture, options=COMPILER_OPTIONS):
    """The machine code, the PTX and the compiler's report."""
    from cuda.bindings import nvrtc

    options = [f"-arch=sm_{architecture}", "--ptxas-options=-v", *options, *ADDED_BY_CUPY]
    _, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"kernels.cu", 0, [], [])
    (error,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])

    def output(kind):
        buffer = bytes(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return buffer

    assert not error, output("ProgramLog").decode()
    return output("CUBIN"), output("PTX").decode(), output("ProgramLog").decode()


def resources(architecture):
    """Each kernel's part of the report."""
    _, *parts = re.split(r"Compiling entry function '(\w+)'", compiled(architecture)[2])
    return dict(zip(parts[::2], parts[1::2], strict=True))


@every_card
def test_compiles_without_warnings(architecture):
    machine_code, _, report = compiled(architecture)
    assert machine_code.startswith(b"\x7fELF")
    assert "warning" not in report


@every_card
def test_no_kernel_spills_registers_or_uses_a_stack(architecture):
    assert resources(architecture).keys() == signatures(SOURCE).keys()
    for kernel, report in resources(architecture).items():
        assert " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, kernel


@every_card
def test_blocks_fit_a_multiprocessor(architecture):
    tuning = Tuning()
    for kernel, report in resources(architecture).items():
        n_blocks = tuning.resident_blocks if kernel == "count" else 1
        registers = int(re.search(r"Used (\d+) registers", report)[1])
        assert n_blocks * tuning.block_size * registers <= 2**16, kernel


def test_the_launcher_knows_the_parameters_that_the_compiler_sees():
    entries = dict(re.findall(r"\.entry (\w+)\(([^)]*)\)", compiled(90)[1]))
    for kernel, parameters in signatures(SOURCE).items():
        declared = [64 if p.is_array else 8 * p.dtype().itemsize for p in parameters]
        assert declared == [int(n) for n in re.findall(r"\.param \.\w(\d+)", entries[kernel])]


def test_scores_are_rounded_after_each_operation():
    fusable = r"\b(fma|mad)\.\w+\.f64|\b(mul|add|sub)\.f64|\.f32"
    assert not re.search(fusable, compiled(90)[1])
    assert re.search(fusable, compiled(90, options=("--std=c++17",))[1])
