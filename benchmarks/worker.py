"""The inside of a measured process: it runs the functions that the runner names, all on one event loop.

It runs in the peers' environments too, so it and those functions' modules import only the standard library at the top.
"""

import asyncio
import inspect
import json
import os
import pkgutil
import sys


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Some peers print.
    with asyncio.Runner() as loop:
        loop.get_loop()
        for line in sys.stdin:
            name, arguments = json.loads(line)
            result = pkgutil.resolve_name(name)(*arguments)
            print(json.dumps(loop.run(result) if inspect.iscoroutine(result) else result), file=answers, flush=True)


if __name__ == "__main__":
    main()
