"""Check gpurules on a real GPU: run its tests there, time it, and run compute-sanitizer.

The parts come in that order, the most telling first, and each result is saved as it comes.
`python -m scripts.pack` packs what a machine without a network needs.
"""

import argparse
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from benchmarks.gpu_results import FAILED, NOT_RUN, Results

ROOT = Path(__file__).parent.parent
PARTS = ("tests", "timing", "sanitizer")
SHARE_OF_TESTS = 0.4
MOST_TEST_PROCESSES = 12  # each holds memory on the card
SECONDS_TO_FINISH = 2
NOT_A_GPU = "NOT A GPU MEASUREMENT: the kernels ran on the CPU emulator, at a toy size"
PASSED, STOPPED = "passed", "stopped when its time was up"

PYTEST = ["-q", "-p", "no:cacheprovider"]
# Only these files are imported, since the others need databases, Dask and more.
TESTS = [
    str(path.relative_to(ROOT))
    for path in sorted(ROOT.glob("tests/**/test_*.py"))
    if re.search(
        r"every_backend|device_with|mark\.gpu|test_cupy_data|test_terms\b", path.read_text("utf-8")
    )
    and path.name != "test_gpu_check.py"
]
KERNEL_TESTS = [name for name in TESTS if "device_with" in (ROOT / name).read_text("utf-8")]
ON_THE_CARD = ["-m", "gpu"]
ON_THE_EMULATOR = ["tests/cuda/test_kernels.py", "-k", "emulated and a_tie_goes"]
RECORDED_PYTEST = (
    "import sys, pytest; from benchmarks.gpu_results import PytestRecorder;"
    "exit(pytest.main(sys.argv[2:], [PytestRecorder(sys.argv[1])]))"
)
# Without CuPy's pool each array is an allocation of its own, whose bounds memcheck knows.
UNPOOLED_PYTEST = "import cupy, pytest; cupy.cuda.set_allocator(None); exit(pytest.main())"
TIMING = [sys.executable, "-m", "benchmarks.backend_speed"]


def main(arguments: Sequence[str] | None = None) -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, action="extend", help="these parts")
    parser.add_argument("--seconds", type=float, default=180, help="for the whole run")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--emulator", action="store_true", help="try this script without a GPU")
    options = parser.parse_args(arguments)
    if not options.seconds > 0:
        parser.error("--seconds must be above 0")
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    from gpurules.backends.cuda.backend import probe

    available, card = (True, NOT_A_GPU) if options.emulator else probe(None)
    if not available:
        print(f"gpu_check needs a GPU: {card}", file=sys.stderr)
        return 1
    if (ROOT / "data").is_dir():  # as in the pack
        os.environ.setdefault("GPURULES_DATA", str(ROOT / "data"))
    # The parts are in process groups of their own, and must end with this process.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    parts = [part for part in PARTS if part in (options.only or PARTS)]
    results = Results(options.output.absolute())
    results.write(dict.fromkeys(["card", *parts], NOT_RUN))
    results.announce("card", card)
    # A part that is stopped cannot remove its temporary files, so they all go in one folder.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch
        run_parts(parts, results, began + options.seconds - SECONDS_TO_FINISH, options.emulator)
    found = results.read()
    unfinished = [name for name, value in found.items() if value in (NOT_RUN, STOPPED)]
    results.announce("unfinished", unfinished)
    results.announce(PASSED, has_passed(found))
    if options.emulator:
        print(NOT_A_GPU)
    return 0 if has_passed(found) else 1


def run_parts(parts: Sequence[str], results: Results, deadline: float, emulated: bool) -> None:
    toy = ["--emulator"] * emulated
    if "tests" in parts:
        now, share = time.monotonic(), SHARE_OF_TESTS if len(parts) > 1 else 1
        with ExitStack() as stack:
            if "timing" in parts:  # Numba compiles meanwhile
                stack.enter_context(started([*TIMING, *toy]))
            command = {"tests": pytest_command(results, emulated)}
            side_by_side(command, results, now + share * (deadline - now))
    if "timing" in parts:
        seconds = str(deadline - time.monotonic())
        command = {"timing": [*TIMING, *toy, "-o", str(results.path), "--seconds", seconds]}
        side_by_side(command, results, deadline)
    if "sanitizer" in parts:
        run_sanitizer(results, deadline, emulated)


def pytest_command(results: Results, emulated: bool) -> list[str]:
    chosen = ON_THE_EMULATOR if emulated else [*TESTS, *ON_THE_CARD]
    if importlib.util.find_spec("xdist") and not emulated:
        chosen = [*chosen, "-n", "logical", f"--maxprocesses={MOST_TEST_PROCESSES}"]
    return [sys.executable, "-c", RECORDED_PYTEST, str(results.path), *PYTEST, *chosen]


def run_sanitizer(results: Results, deadline: float, emulated: bool) -> None:
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        print("compute-sanitizer is not on the PATH, so it is left out")
        return
    if emulated:
        tests = ["-m", "pytest", *ON_THE_EMULATOR]
    else:
        # The tests of properties launch the same kernels many times over.
        tests = ["-c", UNPOOLED_PYTEST, *KERNEL_TESTS, "-m", "gpu and not hypothesis"]
    commands = {
        tool: [sanitizer, "--tool", tool, "--error-exitcode", "1", sys.executable, *tests, *PYTEST]
        for tool in ("memcheck", "racecheck", "synccheck")
    }
    side_by_side(commands, results, deadline)
    outcomes = [results.read().get(tool, NOT_RUN) for tool in commands]
    results.announce("sanitizer", min(outcomes, key=[FAILED, NOT_RUN, STOPPED, PASSED].index))


def side_by_side(commands: dict[str, list[str]], results: Results, deadline: float) -> None:
    """Record how each command ends. A process can be stopped even if it hangs on the card."""
    if time.monotonic() >= deadline:
        return
    with ExitStack() as stack:
        running = {name: stack.enter_context(started(line)) for name, line in commands.items()}
        while running and time.monotonic() < deadline:
            time.sleep(0.05)
            for name in [name for name, process in running.items() if process.poll() is not None]:
                results.announce(name, FAILED if running.pop(name).returncode else PASSED)
    for name in running:
        results.announce(name, STOPPED)


@contextmanager
def started(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    # In a group of its own, so that stopping it stops the programs under it too.
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def has_passed(results: dict[str, Any]) -> bool:
    """Something was checked, and nothing was wrong. Running out of time is not wrong."""
    details = [value for value in results.values() if isinstance(value, dict)]
    if FAILED in results.values() or any(FAILED in detail for detail in details):
        return False
    agreements = [detail.get(key) for detail in details for key in ("same rules", "same labels")]
    has_tests = PASSED in results.get("tests by outcome", {}) or results.get("memcheck") == PASSED
    return False not in agreements and (has_tests or True in agreements)


if __name__ == "__main__":
    sys.exit(main())
