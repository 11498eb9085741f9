"""Where ``-o`` sends a result, and the checks on it that are made before any slow work."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from gpurules.errors import InputError
from gpurules.files import STANDARD_INPUT, atomic_write
from gpurules.printable import printable


def write(chunks: Iterable[str], output: Path | None) -> None:
    """To the file, whole or not at all, or else to standard output as the chunks come."""
    if output is not None:
        with atomic_write(output) as file:
            file.writelines(map(str.encode, chunks))
        return
    for chunk in chunks:
        sys.stdout.buffer.write((printable(chunk) if sys.stdout.isatty() else chunk).encode())
        sys.stdout.buffer.flush()


def check_output(output: Path, *inputs: Path) -> None:
    if output == STANDARD_INPUT:
        raise InputError("-o needs the name of a file; without it, standard output is used")
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if output.exists() and any(_is_read_from(output, path) for path in inputs):
        raise InputError(f"cannot write {output}: it is also an input of this command")
    folder = output.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {folder}")
    # The file is replaced by a new one, which the folder must allow. A device is written in place.
    needed = [output] if output.exists() else []
    needed += [folder] if output.is_file() or not output.exists() else []
    if not all(os.access(path, os.W_OK) for path in needed):
        raise InputError(f"cannot write {output}: permission denied")


def _is_read_from(output: Path, source: Path) -> bool:
    if source == STANDARD_INPUT:
        try:
            return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        except (OSError, AttributeError):  # It is closed, or is not a real file.
            return False
    if source.is_dir():
        places = (
            output.resolve(),
            output.parent.resolve(),
            Path(os.path.normpath(output.absolute())),
        )
        return any(place.is_relative_to(source.resolve()) for place in places)
    return source.exists() and output.samefile(source)
