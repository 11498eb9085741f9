"""The checks on an output path, made before any slow work."""

import os
from pathlib import Path

from gpurules.errors import InputError


def check_output(output: Path, *inputs: Path) -> None:
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"cannot write {output}: it is also an input of this command")
    folder = output.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {output}: there is no folder {folder}")
    # The file is replaced by a new one, which the folder must allow. A device is written in place.
    needed = [output] if output.exists() else []
    needed += [folder] if output.is_file() or not output.exists() else []
    if not all(os.access(path, os.W_OK) for path in needed):
        raise InputError(f"cannot write {output}: permission denied")
