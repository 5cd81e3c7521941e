"""Runs the `segue` command for `python -m segue`."""

import sys

from segue.cli import main

if __name__ == "__main__":
    sys.exit(main())
