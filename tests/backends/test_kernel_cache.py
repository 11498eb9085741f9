import os
import shutil
import subprocess
import sys
from pathlib import Path

import gpurules

PROGRAM = "from gpurules.backends.numba.choice import ln; print(ln(2.0))"


def test_a_cached_kernel_follows_a_constant_of_another_file(tmp_path):
    package = tmp_path / "gpurules"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(gpurules.__file__).parent, package, ignore=ignored)

    def ln_of_2():
        return float(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path))

    assert round(ln_of_2(), 3) == 0.693
    with (package / "backends" / "logarithm.py").open("a") as file:
        file.write("LN2 = 1.0\n")
    assert ln_of_2() == 1


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (0, 0)); "
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", full_disk + PROGRAM], env=environment)
    assert round(float(printed), 3) == 0.693
