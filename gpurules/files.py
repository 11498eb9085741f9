"""What a path stands for, and writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpurules.errors import InputError

STANDARD_INPUT = Path("-")

_scratch_files: set[Path] = set()


def is_folder(path: Path) -> bool:
    return path != STANDARD_INPUT and path.is_dir()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` only if the block ends without an error.

    Links are followed, and an existing file keeps its mode. What cannot be replaced, such as a
    pipe or ``/dev/stdout``, is written directly.
    """
    path = Path(path)
    try:
        # Appending, because /dev/stdout may stand for a file that the shell opened with ">>".
        with path.open("ab") if _is_stream(path) else _replacing(path) as file:
            yield file
    except BrokenPipeError:
        raise  # The reader has left, which is no fault of the input.
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror or error}") from error


def _is_stream(path: Path) -> bool:
    is_descriptor = path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return path.exists() and (is_descriptor or not path.is_file())


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    replaces = os.path.lexists(target)
    if replaces:
        target.open("ab").close()  # A rename alone would overwrite a read-only file.
    with scratch_file(target.parent) as draft:
        with draft.open("xb") as file:
            if replaces:
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """A new name in ``folder``, under which nothing is left after the block."""
    path = folder / f".gpurules-{secrets.token_hex(8)}.tmp"
    _scratch_files.add(path)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
        _scratch_files.discard(path)


def remove_scratch_files() -> None:
    """For a process that is about to end without leaving its blocks."""
    for path in _scratch_files.copy():
        with suppress(OSError):
            path.unlink()
