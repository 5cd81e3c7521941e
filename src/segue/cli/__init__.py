"""The `segue` command.

`main` picks a subcommand, runs it, and turns whatever happens into an exit status.

- `commands/` has a module or a package for each subcommand.
- `terminal/` draws output and reads input. It knows nothing of the subcommands or the client.
- The other modules hold what several subcommands share, such as the client and the options of a call.

A subcommand is imported only when it runs, so `segue --help` loads neither the client nor a drawing library.
"""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from segue.cli.commands import COMMANDS
from segue.cli.terminal.standard_streams import prepare_standard_streams, print_error, print_notice

# A shell reports a process that a signal has ended as 128 plus the number of the signal.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status.

    A failure is printed as one message on stderr. If `SEGUE_DEBUG` is set, it is raised instead.

    Args:
        argv: The arguments, without the program's name. The default is those of this process.

    Raises:
        SystemExit: The arguments are wrong, or they ask for help.

    Example:
        status = main(["ask", "Why is the sky blue?"])
    """
    prepare_standard_streams()
    try:
        status = _run_subcommand(argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print_notice("Interrupted.")
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        # An ordinary exit would wait for a download that runs on a worker thread.
        os._exit(_EXIT_INTERRUPTED)
    except BrokenPipeError:
        # The reader has left, as `head` does. Other tools are ended by SIGPIPE then, and print no message.
        status = _EXIT_BROKEN_PIPE
    except Exception as error:
        if os.environ.get("SEGUE_DEBUG"):
            raise
        # This imports msgspec, which would almost double the time of `segue --help`.
        from segue.cli.failures import describe_failure

        print_error(describe_failure(error))
        status = 1
    _flush_or_discard_stdout()
    return status


def _run_subcommand(argv: Sequence[str] | None) -> int:
    """Parse the arguments, then import and run the subcommand that they name."""
    # The common options are parsed first, so they may stand before or after the subcommand's name.
    common_parser = argparse.ArgumentParser("segue", add_help=False, allow_abbrev=False)
    common_parser.add_argument("--config", metavar="FILE", help="the config (default: SEGUE_CONFIG, else your own)")
    common_args, remaining = common_parser.parse_known_args(argv)
    if not remaining or remaining[0] not in COMMANDS:
        _print_help_or_version(common_parser, remaining)
        return 0

    name = remaining[0]
    command = importlib.import_module(f"segue.cli.commands.{name}")
    parser = argparse.ArgumentParser(
        f"segue {name}", description=COMMANDS[name], parents=[common_parser], allow_abbrev=False
    )
    command.add_arguments(parser)
    args = parser.parse_args(remaining[1:], common_args)
    status: int | None = command.run(args)
    return 0 if status is None else status


def _print_help_or_version(common_parser: argparse.ArgumentParser, arguments: list[str]) -> None:
    """Handle a command line that names no subcommand. For an unknown name, argparse prints the error and exits."""
    parser = argparse.ArgumentParser("segue", description="One interface to every LLM.", parents=[common_parser])
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    if parser.parse_args(arguments).version:
        from importlib.metadata import version

        print("segue", version("segue"))
    else:
        parser.print_help()


def _flush_or_discard_stdout() -> None:
    """Write the output that is still buffered, or drop it if stdout is broken."""
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more at exit, and would print an error of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
