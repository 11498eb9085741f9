"""One contestant's process: ``python -m benchmarks.speed.worker PROGRAM SETTINGS FOLDER``.

It loads the data, warms up, and says "ready". It answers each line ``run`` with the seconds of
one run, and any other line with its report. Every answer is a line of JSON.
"""

import json
import os
import sys
import time
from pathlib import Path
from pkgutil import resolve_name


def main(program_name: str, settings: str, folder: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not be taken for an answer

    def answer(value: object) -> None:
        print(json.dumps(value), file=answers, flush=True)

    program = resolve_name(program_name)(Path(folder), **json.loads(settings))
    answer("ready")
    while sys.stdin.readline() == "run\n":
        start = time.perf_counter()
        program.run()
        answer(time.perf_counter() - start)
    answer(program.report())


if __name__ == "__main__":
    main(*sys.argv[1:])
