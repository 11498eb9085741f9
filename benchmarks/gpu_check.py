"""Check gpurules on a real GPU: ``python -m benchmarks.gpu_check``.

It runs the tests on the card, runs the kernels under compute-sanitizer, and times every backend.
It needs a checkout, CuPy, scikit-learn, Narwhals, Numba, pandas, pytest and Hypothesis.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
# Only to stop a hang. With a cold cache, CuPy compiles a kernel for each operation and type.
TEST_SECONDS, SANITIZER_SECONDS = 1800, 300
TIMING_SECONDS = 240
NOT_A_GPU = "NOT A GPU MEASUREMENT: the kernels ran on the CPU emulator, at a toy size"

PYTEST = ["-q", "-p", "no:cacheprovider"]
# Only these files are imported, since the others need databases, Dask and more.
TESTS = [
    str(path.relative_to(ROOT))
    for path in sorted(ROOT.glob("tests/**/test_*.py"))
    if re.search(r"every_backend|device_with|mark\.gpu|test_cupy_data", path.read_text("utf-8"))
    and path.name != "test_gpu_check.py"
]
ON_THE_CARD = ["-m", "gpu"]
ON_THE_EMULATOR = ["-k", "emulated and a_tie_goes"]
# Without CuPy's pool each array is an allocation of its own, whose bounds memcheck knows.
UNPOOLED_PYTEST = "import cupy, pytest; cupy.cuda.set_allocator(None); exit(pytest.main())"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--emulator", action="store_true", help="try this script without a GPU")
    options = parser.parse_args()
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    with ExitStack() as stack:
        stack.enter_context(array_api_compat_available())
        if options.emulator:
            from tests.cuda.devices import EmulatedDevice, as_the_gpu

            stack.enter_context(as_the_gpu(EmulatedDevice(may_wait=True)))
        return check(options.output, options.emulator)


def check(output: Path, emulated: bool) -> int:
    from benchmarks import backend_speed
    from gpurules.backends.cuda import backend as cuda_backend
    from gpurules.bench import comparison
    from gpurules.files import atomic_write

    start = time.perf_counter()
    available, hardware = cuda_backend.probe(None)
    start_up = round(time.perf_counter() - start, 3)
    if not available:
        print(f"gpu_check needs a GPU: {hardware}", file=sys.stderr)
        return 1
    results: dict[str, Any] = {}

    def record(name: str, value: Any) -> None:
        """Results are saved as they come, so that a crash on the card loses none."""
        results[name] = value
        print(f"{name}: {json.dumps(value, indent=2)}", flush=True)
        with atomic_write(output) as file:
            file.write(json.dumps(results, indent=2).encode() + b"\n")

    record("hardware", f"{hardware}. {NOT_A_GPU}" if emulated else hardware)
    record("host", f"{comparison.hardware()}; timed: {backend_speed.contender('numba')}")
    record("seconds to start the GPU", start_up)
    record("tests", run_tests(emulated))
    record("sanitizer", run_sanitizer(emulated))
    plan = backend_speed.TOY if emulated else backend_speed.FULL
    device, by_size, deadline = cuda_backend.gpu(None), {}, time.monotonic() + TIMING_SECONDS
    for size, measured in backend_speed.compare(device, plan, deadline):
        record(f"{size.n_entries:,} entries", measured)
        by_size[size] = measured
    targets = backend_speed.beside_targets(by_size.get(plan.sizes[-1], {}))
    record("beside an H100's targets", targets)
    record("size from which the GPU wins", backend_speed.switch_over(by_size, start_up))
    record(f"a table of {plan.table_rows:,} rows", backend_speed.dense_table(device, plan))
    record(f"{plan.largest.n_entries:,} entries", backend_speed.largest(device, plan))
    fits = [own for own in results.values() if isinstance(own, dict) and "same rules" in own]
    agreements = [own["same rules"] for own in fits]
    is_wrong = False in agreements + [own.get("prediction", {}).get("same labels") for own in fits]
    outcomes = {results["tests"], *results["sanitizer"].values()}
    record("passed", outcomes <= {"passed"} and True in agreements and not is_wrong)
    if emulated:
        print(NOT_A_GPU)
    return 0 if results["passed"] else 1


def run_tests(emulated: bool) -> str:
    chosen = ON_THE_EMULATOR if emulated else ON_THE_CARD
    return outcome([sys.executable, "-m", "pytest", *PYTEST, *TESTS, *chosen], TEST_SECONDS)


def run_sanitizer(emulated: bool) -> dict[str, str]:
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        print("compute-sanitizer is not on the PATH, so it is left out")
        return {}
    if emulated:
        tests = ["-m", "pytest", *ON_THE_EMULATOR]
    else:
        tests = ["-c", UNPOOLED_PYTEST, "-m", "gpu", "-k", "shipped_tuning or more_"]
    program = [sys.executable, *tests, *PYTEST, "tests/cuda/test_kernels.py"]
    return {
        tool: outcome(
            [sanitizer, "--tool", tool, "--error-exitcode", "1", *program], SANITIZER_SECONDS
        )
        for tool in ("memcheck", "racecheck", "synccheck")
    }


def outcome(command: list[str], seconds: float) -> str:
    # In a group of its own, so that stopping the sanitizer stops the program under it too.
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return f"stopped after {seconds} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def array_api_compat_available() -> Iterator[None]:
    """Where array-api-compat is not installed, use the copy that scikit-learn carries."""
    if importlib.util.find_spec("array_api_compat"):
        yield
        return
    import sklearn.externals

    with tempfile.TemporaryDirectory() as folder:
        carried = Path(sklearn.externals.__file__).with_name("array_api_compat")
        shutil.copytree(carried, Path(folder, carried.name))
        sys.path.append(folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        yield


if __name__ == "__main__":
    sys.exit(main())
