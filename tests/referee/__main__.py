"""Run the referee: python -m tests.referee --port N."""

import argparse
from contextlib import suppress

from .server import Referee


def main() -> None:
    parser = argparse.ArgumentParser(prog="referee", description="A strict stand-in for LLM providers.")
    parser.add_argument("--port", type=int, default=0, help="port on 127.0.0.1; 0 picks a free one")
    parser.add_argument("--lenient", action="store_true", help="skip the disputed rules")
    args = parser.parse_args()
    with Referee(args.port, lenient=args.lenient) as server, suppress(KeyboardInterrupt):
        print(server.url, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
