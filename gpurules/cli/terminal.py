"""Everything that the commands print. Results go to standard output, the rest to standard error.

Text is written as it is, never through Rich, so that nothing in it can be taken for markup.
"""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpurules.errors import RuleWarning
from gpurules.printable import counted, printable

__all__ = ["counted", "note", "progress_bar", "result", "warnings_as_notes"]


def result(text: object) -> None:
    """Always UTF-8: the locale's encoding may lack a label's characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(printable(str(text)), flush=True)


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
