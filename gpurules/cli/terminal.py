"""Everything that the commands print. Results go to standard output, the rest to standard error.

Text is written as it is, never through Rich, so that nothing in it can be taken for markup.
"""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpurules.errors import RuleWarning

# Control characters but the line feed, and the marks that reorder or break a line.
_STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """``text`` with every character that could steer a terminal spelled out, as in JSON."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def result(text: object) -> None:
    print(printable(str(text)), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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
