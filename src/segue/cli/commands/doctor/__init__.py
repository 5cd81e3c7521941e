"""`segue doctor`: tries each thing that the user has set up, and explains what fails."""

import argparse
import sys

from segue.cli.client_setup import find_named_config, open_client
from segue.cli.commands.doctor.checks import CheckResult, run_checks
from segue.cli.terminal.quantities import format_count
from segue.cli.terminal.text import sanitize, wrap
from segue.config.loading import get_default_path
from segue.core import bridge
from segue.core.secret import redact

_STATUS_WIDTH = 5
_LABEL_WIDTH = 9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help="for each check (default: 10)")


def run(args: argparse.Namespace) -> int:
    """Run all checks at once, and print their results in order. Fail if any check fails."""
    with open_client(args) as client:
        _print_result(CheckResult("config", {"file": _describe_config_file(args)}))
        results = bridge.run(run_checks(client.runtime, args.timeout))
    for result in results:
        _print_result(result)
    failures = [result for result in results if result.problem]
    if failures:
        print(f"\n{format_count(len(failures), 'check')} failed.")
        return 1
    print("\nAll checks passed.")
    return 0


def _describe_config_file(args: argparse.Namespace) -> str:
    if named_path := find_named_config(args):
        return named_path
    path = get_default_path()
    return str(path) if path.exists() else f"none; it would be {path}"


def _print_result(result: CheckResult) -> None:
    """Print the status and the title of a check, and below them one line for each detail."""
    status = "FAIL" if result.problem else "ok"
    print(sanitize(f"{status:<{_STATUS_WIDTH}}{result.title}"))
    for label, detail in result.details.items():
        _print_detail(label, detail)
    if result.problem:
        _print_detail("problem", result.problem)


def _print_detail(label: str, detail: str) -> None:
    text = " ".join(sanitize(redact(detail)).splitlines())
    line = " " * _STATUS_WIDTH + f"{label:<{_LABEL_WIDTH}}{text}"
    if sys.stdout.isatty():
        line = wrap(line, indent=_STATUS_WIDTH + _LABEL_WIDTH)
    print(line, flush=True)
