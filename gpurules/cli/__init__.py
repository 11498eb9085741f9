"""The ``gpurules`` command.

Each command imports the library only when it runs, so that ``--help`` answers at once.
"""

import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. Without arguments, as the process's own program."""
    # The imports are in here because Ctrl-C may come while they load.
    try:
        if arguments is None:
            from gpurules.cli.interrupts import stopping_promptly

            with stopping_promptly():
                return main(sys.argv[1:])
        from gpurules.cli.app import run

        return run(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
