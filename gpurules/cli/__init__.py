"""The ``gpurules`` command.

Each command imports the library only when it runs, so that ``--help`` answers at once.
"""

from gpurules.cli.app import main

__all__ = ["main"]
