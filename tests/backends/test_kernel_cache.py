import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpurules

PROGRAM = "from gpurules.backends.numba.kernels import ln; print(ln(2.0))"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs XDG_CACHE_HOME and a pty")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy that programs will import, with empty caches."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpurules.__file__).parent, tmp_path / "gpurules", ignore=ignored)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    return tmp_path / "gpurules"


def printed(program, **options):
    return round(float(subprocess.check_output([sys.executable, "-c", program], **options)), 3)


def on_a_terminal(program):
    """What the program writes to its standard error."""
    screen, terminal = os.openpty()
    printed(program, stderr=terminal)
    os.write(terminal, b".")
    text = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    return text


def test_a_cached_kernel_follows_a_constant_of_another_file(package):
    assert printed(PROGRAM) == 0.693
    with (package / "backends" / "arrays" / "logarithm.py").open("a") as file:
        file.write("LN2 = 1.0\n")
    assert printed(PROGRAM) == 1


def test_a_kernel_of_the_encoders_follows_their_constants(package):
    (package / "encoding" / "tables" / "trial.py").write_text(
        "from gpurules.backends.numba.kernels import compiled\n"
        "from gpurules.encoding.constant import VALUE\n"
        "value = compiled(lambda: VALUE)\n"
    )
    for value in (1, 22):
        (package / "encoding" / "constant.py").write_text(f"VALUE = {value}\n")
        assert printed("from gpurules.encoding.tables.trial import value; print(value())") == value


def test_a_cache_that_cannot_be_written_is_done_without(package):
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (0, 0)); "
    assert printed(full_disk + PROGRAM) == 0.693


@linux_only
def test_a_terminal_is_told_once_and_the_users_folder_stands_in_for_the_packages(package):
    (package / "backends" / "numba" / "__pycache__").touch()  # no folder can be made there
    two_kernels = PROGRAM + "; ln(2)"
    assert on_a_terminal(two_kernels).count("compiling") == 1
    assert list((package.parent / "user").rglob("*.nbc"))
    assert "compiling" not in on_a_terminal(two_kernels)


def test_without_the_compiler_auto_uses_numpy_and_numba_is_refused():
    code = """
import numpy as np
from gpurules import RuleClassifier
from gpurules.backends.engine import selection
from gpurules.encoding import placement
selection.NUMBA_FROM_SIZE = placement.FROM_SIZE = 0
X = np.arange(200.0).reshape(-1, 2) % 20 * 5
print(RuleClassifier().fit(X, X[:, 0] > 50).score(X, X[:, 0] > 50))
RuleClassifier(backend="numba").fit(X, X[:, 0] > 50)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "1.0\n"
    assert "BackendError: backend 'numba' cannot run here: NUMBA_DISABLE_JIT" in done.stderr
