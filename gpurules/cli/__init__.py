"""The ``gpurules`` command.

Each command imports the library only when it runs, so that ``--help`` answers at once.
"""

import gc
import sys
from collections.abc import Sequence

INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code.

    Without ``arguments``, it runs as the program: it reads ``sys.argv`` and handles signals.
    """
    # The imports are in here because Ctrl-C may come while they load.
    try:
        if arguments is None:
            from gpurules.cli.interrupts import stopping_promptly

            # The libraries make a great many objects that live to the end. Searching them for
            # cycles, above all at exit, would take a quarter of a short command's time.
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
            with stopping_promptly():
                code = main(sys.argv[1:])
            gc.freeze()
            return code
        from gpurules.cli.app import run

        return run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
