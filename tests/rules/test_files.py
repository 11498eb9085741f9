import os
import subprocess
import sys

import pytest

from gpurules.errors import InputError
from gpurules.files import atomic_write


def write(path, error=None):
    with atomic_write(path) as file:
        file.write(b"new")
        if error:
            raise error


@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_a_failure_changes_nothing(tmp_path, error):
    (tmp_path / "kept").write_bytes(b"old")
    for name in ("kept", "absent"):
        with pytest.raises(error):
            write(tmp_path / name, error)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"kept": b"old"}


def test_a_link_is_followed_and_the_mode_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"old")
    real.chmod(0o600)
    link.symlink_to(real)
    write(link)
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o600,
    )


def test_a_pipe_is_written_directly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe")
        assert reader.read() == b"new"


def test_redirected_standard_output_is_not_replaced(tmp_path):
    code = "from gpurules.files import atomic_write as w\nwith w('/dev/stdout') as f: f.write(b'b')"
    (tmp_path / "log").write_bytes(b"a")
    with (tmp_path / "log").open("ab") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"ab"


@pytest.mark.parametrize(("name", "cause"), [("no/file", "No such file"), ("", "a directory")])
def test_an_unusable_path_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"cannot write .*{cause}"):
        write(tmp_path / name)
