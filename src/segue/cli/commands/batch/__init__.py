"""`segue batch`: answers each line of a JSON Lines file. A run that was interrupted can be resumed."""

import argparse
import functools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from segue.calls.batches import run_batch
from segue.cli.call_options import add_call_options, read_call_options
from segue.cli.client_setup import open_client
from segue.cli.commands.batch.answers import LineResult, answer_line
from segue.cli.commands.batch.input_file import read_input_lines
from segue.cli.commands.batch.output_file import OutputFile, open_output_file
from segue.cli.model_choice import choose_default_model, preview_plan
from segue.cli.terminal.progress_bar import create_progress_bar
from segue.cli.terminal.quantities import format_cost, format_count
from segue.cli.terminal.standard_streams import print_notice, print_warning
from segue.cli.terminal.text import shorten
from segue.core.errors import Error, InputError
from segue.core.json import dumps
from segue.core.options import Options

_MAX_FAILURES_SHOWN = 20
_FAILURE_WIDTH = 300


class _InputSummary(Struct, frozen=True):
    """What the first pass over the input has found."""

    line_count: int
    needs_default_model: bool
    """Whether a line that is still to be answered names neither a model nor a purpose."""


class _RunTotals(Struct):
    """The results of this run, added up."""

    answered: int = 0
    failed: int = 0
    cost: float | None = 0.0
    """The cost in US dollars. It is None once the price of any line is unknown."""

    def add(self, result: LineResult) -> None:
        if result.error is None:
            self.answered += 1
        else:
            self.failed += 1
        if self.cost is None or result.cost is None:
            self.cost = None
        else:
            self.cost += result.cost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help='each line a JSON string, or {"prompt": ...}')
    parser.add_argument("-o", "--output", metavar="OUT", help="the results (default: NAME.out.jsonl); - is stdout")
    parser.add_argument("--concurrency", type=int, default=16, metavar="N", help="calls at a time (default: 16)")
    add_call_options(parser)


def run(args: argparse.Namespace) -> int:
    """Answer the lines that have no answer yet. Fail if any of them fails."""
    options = read_call_options(args)
    _check_arguments(args)
    output_path = _choose_output_path(args.file, args.output)
    with open_client(args) as client, open_output_file(output_path) as output:
        summary = _scan_input(args.file, options, output)
        model = None
        if summary.needs_default_model:
            model = args.model or choose_default_model(client)
            # A wrong name fails here once, and not again for each line.
            preview_plan(client, model)
        if output.answered_count:
            line_count = format_count(summary.line_count, "line")
            print_notice(f"{output.answered_count:,} of {line_count} were answered by an earlier run.")

        unanswered = (line for line in read_input_lines(args.file, options) if output.find_digest(line.number) is None)
        answer = functools.partial(answer_line, client, model, options)
        totals = _write_results(run_batch(answer, unanswered, args.concurrency), output, summary.line_count)
    _print_totals(totals, output_path)
    return 1 if totals.failed else 0


def _check_arguments(args: argparse.Namespace) -> None:
    if args.concurrency < 1:
        raise InputError("--concurrency must be at least 1.")
    if not args.file.is_file():
        raise InputError(f"There is no file {args.file}. A batch reads its input twice, so a pipe will not do.")


def _choose_output_path(input_path: Path, output: str | None) -> Path | None:
    """Turn the value of `-o` into the path of the output file, or into None for stdout."""
    if output == "-":
        return None
    path = Path(output) if output else input_path.with_suffix(".out.jsonl")
    if path.exists() and (not path.is_file() or path.samefile(input_path)):
        raise InputError(f"The results cannot go to {path}. Name a file of their own, or - for stdout.")
    # A resumed run may replace the file. That must replace the target of a link, and not the link.
    return path.resolve() if path.is_symlink() else path


def _scan_input(input_path: Path, options: Options, output: OutputFile) -> _InputSummary:
    """Read the whole input before anything is sent, and compare it with the answers of an earlier run.

    Raises:
        InputError: The input is empty, or the earlier answers belong to other lines or other options.
    """
    advice = "Choose a new file with -o, or remove the results that no longer apply."
    line_count = 0
    answered_count = 0
    needs_default_model = False
    for line in read_input_lines(input_path, options):
        line_count += 1
        answered_digest = output.find_digest(line.number)
        if answered_digest is None:
            needs_default_model = needs_default_model or line.needs_default_model
        elif answered_digest == line.digest:
            answered_count += 1
        else:
            raise InputError(
                f"Line {line.number} of {input_path}, or an option, has changed since {output.path} began. {advice}"
            )
    if not line_count:
        raise InputError(f"{input_path} is empty.")
    if answered_count < output.answered_count:
        raise InputError(f"{input_path} has changed: {output.path} answers lines that it no longer has. {advice}")
    return _InputSummary(line_count, needs_default_model)


def _write_results(
    outcomes: Iterable[tuple[int, LineResult | Error]], output: OutputFile, line_count: int
) -> _RunTotals:
    """Write each result as soon as it arrives, and show the progress and the first failures on stderr."""
    file = output.prepare_for_writing()
    totals = _RunTotals()
    results_go_to_terminal = output.path is None and sys.stdout.isatty()
    with create_progress_bar(visible=sys.stderr.isatty() and not results_go_to_terminal) as progress:
        task = progress.add_task("", total=line_count, completed=output.answered_count)
        for _, result in outcomes:
            assert not isinstance(result, Error)  # `answer_line` turns every such error into a result.
            _write_row(file, result)
            totals.add(result)
            if result.error is not None and totals.failed <= _MAX_FAILURES_SHOWN:
                print_warning(f"Line {result.line_number}: {shorten(result.error, _FAILURE_WIDTH)}")
            description = f"{totals.failed:,} failed" if totals.failed else ""
            progress.update(task, advance=1, description=description)
    return totals


def _write_row(file: BinaryIO, result: LineResult) -> None:
    """Write a result and flush it, so that a killed run loses no answer that was paid for."""
    file.write(dumps(result.row) + b"\n")
    file.flush()


def _print_totals(totals: _RunTotals, output_path: Path | None) -> None:
    text = f"{totals.answered:,} answered, {totals.failed:,} failed, {format_cost(totals.cost)}."
    if output_path:
        text += f" Results are in {output_path}."
    print_notice(text)
    if totals.failed and output_path:
        print_notice("Run the same command again to retry the lines that failed.")
