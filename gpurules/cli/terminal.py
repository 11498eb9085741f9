"""Everything that the commands print or write.

Results go to standard output or to the file that ``-o`` names, and the rest to standard error.
Text is written as it is, never through Rich, so that nothing in it can be taken for markup.
"""

import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpurules.errors import InputError, RuleWarning
from gpurules.files import STANDARD_INPUT, atomic_write
from gpurules.printable import printable


def result(text: object) -> None:
    """Print in UTF-8, since the locale's encoding may lack a label's characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(printable(str(text)), flush=True)


def json_result(data: object) -> None:
    result(json.dumps(data, ensure_ascii=False))


def text_or_json(found: Any, as_json: bool) -> None:
    """Print one of the library's results, either as it prints itself or as its ``to_dict``."""
    if as_json:
        json_result(found.to_dict())
    else:
        result(found)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def warnings_as_notes() -> Iterator[None]:
    """Show each different warning once, as one line without a source location."""
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        line = " ".join(str(message).split())
        if line not in shown:
            shown.add(line)
            note(f"Warning: {line}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", RuleWarning)
        warnings.showwarning = show
        yield


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. Only a terminal sees a bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    columns = (title, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)  # It pulses until the first report.
        yield lambda done: bar.update(task, total=1, completed=done)


def write(chunks: Iterable[str], output: Path | None) -> None:
    """Write the file atomically or, if there is none, print the chunks as they come."""
    if output is not None:
        with atomic_write(output) as file:
            file.writelines(map(str.encode, chunks))
        return
    for chunk in chunks:
        sys.stdout.buffer.write((printable(chunk) if sys.stdout.isatty() else chunk).encode())
        sys.stdout.buffer.flush()


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Refuse an ``-o`` that cannot or must not be written, before any slow work is done."""
    if output is None:
        return
    if output == STANDARD_INPUT:
        raise InputError("-o needs the name of a file; without it, standard output is used")
    if output.is_dir():
        raise InputError(f"cannot write {output}: it is a folder")
    if output.exists() and any(_is_read_from(output, path) for path in inputs if path):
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
