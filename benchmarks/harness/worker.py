"""The program of a `Worker`: it runs the functions that its parent names, all on one event loop.

It runs in the peers' environments too. So this module, and the modules of the functions that peers run, import only the
standard library at the top.
"""

import asyncio
import inspect
import json
import os
import pkgutil
import sys


def main() -> None:
    # Some peers print. Their output goes to stderr, and the real stdout is kept for results.
    results = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    with asyncio.Runner() as runner:
        runner.get_loop()  # This makes it the current loop, where sync functions can find it.
        for line in sys.stdin:
            function_name, arguments = json.loads(line)
            result = pkgutil.resolve_name(function_name)(**arguments)
            if inspect.iscoroutine(result):
                result = runner.run(result)
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main()
