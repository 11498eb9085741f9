"""Finding and running the outside programs."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# The servers refuse to run as root.
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if IS_ROOT else {}


def program(name, *folders):
    places = [*map(str, folders), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(places)) or missing(name)


def missing(what):
    pytest.skip(f"{what} is not installed; .ci/run shows how to get it")


@contextmanager
def server_folder():
    """Not pytest's, which another user cannot enter and whose path is too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="gpurules-") as folder:
        if UNPRIVILEGED:
            os.chown(folder, UNPRIVILEGED["user"], UNPRIVILEGED["group"])
        yield Path(folder)


@contextmanager
def server(command, folder, is_ready, stop_signal, **options):
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=folder, stdout=file, stderr=file, **UNPRIVILEGED, **options
        )
    try:
        deadline = time.monotonic() + 300
        while not is_ready(log.read_text()):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()
