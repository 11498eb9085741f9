import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]

FIT = """
import gpurules
from gpurules.cli import main

print(gpurules.__file__)
raise SystemExit(main(["fit", "notes.csv", "--target", "topic", "--text", "note"]))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        name = build_wheel(str(folder))
    with zipfile.ZipFile(folder / name) as archive:
        yield archive


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    sources = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "gpurules").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_the_wheel_holds_the_cuda_source(wheel):
    sources = [wheel.read(name) for name in wheel.namelist() if name.endswith(".cu")]
    assert any(b"__global__" in source for source in sources)


def test_the_wheel_declares_the_command(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
    assert "gpurules = gpurules.cli:main" in wheel.read(name).decode()


def test_the_wheel_fits_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    wheel.extractall(site)
    (tmp_path / "notes.csv").write_text("note,topic\n" + "red bike,ride\nred wine,drink\n" * 10)
    done = subprocess.run(
        [sys.executable, "-c", FIT],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    location, rules = done.stdout.split("\n", 1)
    assert Path(location).is_relative_to(site)
    assert "bike" in rules or "wine" in rules
