import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cli.conftest import TEXT_JOB

# Each stand-in outlasts the test's patience, unless it is stopped.
PROGRAM = """
import hashlib, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
from gpurules.cli import main
from gpurules.files import atomic_write
import gpurules.cli.app

def ready():
    print("ready", flush=True)

def compiled_call():
    ready()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

def swallowing():
    while True:
        try:
            ready()
            time.sleep(600)
        except KeyboardInterrupt:
            pass

def translating():
    try:
        ready()
        time.sleep(600)
    except KeyboardInterrupt:
        raise RuntimeError("no compiled object yet")

def work(name: str):
    with atomic_write("model.json") as file:
        file.write(b"half")
        globals()[name]()

if sys.argv[1] == "fit":
    from gpurules.estimators import NegationRuleClassifier
    NegationRuleClassifier._learn = lambda *_: compiled_call()
gpurules.cli.app.COMMANDS.append(work)
sys.exit(main())
"""


@contextmanager
def started(*arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            yield child
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        (["fit", *TEXT_JOB, "-o", "model.json"], signal.SIGINT),
        (["work", "compiled_call"], signal.SIGINT),
        (["work", "compiled_call"], signal.SIGTERM),
        (["work", "swallowing"], signal.SIGINT),
        (["work", "translating"], signal.SIGINT),
    ],
)
def test_a_signal_stops_the_process_and_leaves_no_partial_file(run, arguments, number):
    Path("model.json").write_text("precious")
    before = set(Path().iterdir())
    with started(*arguments) as child:
        child.send_signal(number)
        _, errors = child.communicate(timeout=20)
    assert (child.returncode, errors) == (128 + number, b"")
    assert set(Path().iterdir()) == before
    assert Path("model.json").read_text() == "precious"


STARTING = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(event, details):
    if event == "import" and details[0] == sys.argv[1]:
        signal.raise_signal(signal.SIGINT)

sys.addaudithook(interrupt)
runpy.run_module("gpurules")
"""


@pytest.mark.parametrize("module", ["socket", "typer", "gpurules.cli.commands.fit"])
def test_ctrl_c_while_the_command_loads_is_quiet(module):
    done = subprocess.run([sys.executable, "-c", STARTING, module], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
