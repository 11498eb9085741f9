"""Stopping the process promptly on Ctrl-C or ``kill``, with nothing half-written left behind.

Python's own way is not enough. It waits for a long compiled call to return, Numba's compiler
swallows the exception or turns it into another, and freeing a large job takes seconds.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from gpurules.files import remove_scratch_files

GRACE = 0.5
"""The command has this many seconds to stop by itself before the process is ended."""
_SHOW_CURSOR = b"\x1b[?25h\n"


@contextmanager
def stopping_promptly() -> Iterator[None]:
    """After a signal the process ends, whatever the block does, with the code 128 + its number."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    # A shell starts background jobs with Ctrl-C ignored, and that must hold.
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    for number in numbers:
        signal.signal(number, interrupt)
    listener, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    threading.Thread(target=_watch, args=(listener, numbers), daemon=True).start()
    try:
        yield
    finally:
        if received:
            _leave(received[0])


def _watch(listener: socket.socket, numbers: list[signal.Signals]) -> None:
    """Wait for a signal in a thread, which runs even while the main one is in compiled code."""
    while (number := listener.recv(1)[0]) not in numbers:
        pass
    time.sleep(GRACE)
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)  # A progress bar hides it.
    _leave(number)


def _leave(number: int) -> NoReturn:
    remove_scratch_files()
    os._exit(128 + number)
