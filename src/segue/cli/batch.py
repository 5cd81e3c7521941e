"""`segue batch`: an answer for each line of a JSON Lines file, in a run that can be taken up again."""

import argparse
import codecs
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from segue.calls.batches import run_batch
from segue.cli import calls, terminal
from segue.cli.opening import open_client
from segue.cli.results import Results
from segue.cli.screen import console_on
from segue.client import Client
from segue.core.errors import Error, InputError
from segue.core.json import Json, dumps
from segue.core.replies import total_cost
from segue.core.requests import Options, validate_options

_FAILURES_SHOWN = 20


class Line(Struct, frozen=True):
    """One line of the input."""

    number: int
    fields: Json = {}
    digest: str = ""
    """Of what the line asks and the command's options, however the JSON is spelled."""
    problem: str = ""


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("file", type=Path, metavar="FILE", help='each line a JSON string, or {"prompt": ...}')
    parser.add_argument("-o", "--output", metavar="OUT", help="the results (default: NAME.out.jsonl); - is stdout")
    parser.add_argument("--concurrency", type=int, default=16, metavar="N", help="calls at a time (default: 16)")
    calls.add_options(parser)


def run(args: argparse.Namespace) -> int:
    """Answer the lines that have no answer yet."""
    options, path = calls.options_of(args), _output(args)
    results = Results(path)
    with open_client(args) as client, results.opened():
        total, needs_model = _survey(args.file, options, results, path)
        model = None
        if needs_model:
            model = args.model or calls.default_model(client)
            calls.plan_for(client, model)  # A wrong name is one error, not one for each line.
        if results.count:
            terminal.notice(f"{results.count:,} of {terminal.counted(total, 'line')} were answered by an earlier run.")
        lines = (line for line in _lines(args.file, options) if results.digest(line.number) is None)
        output, answered, failed, cost = results.writer(), 0, 0, 0.0
        unpriced = False
        with _progress(shown=sys.stderr.isatty() and (path is not None or not sys.stdout.isatty())) as progress:
            bar = progress.add_task("", total=total, completed=results.count)
            for _, result in run_batch(lambda line: _answer(client, line, model, options), lines, args.concurrency):
                assert not isinstance(result, Error)
                output.write(dumps(result) + b"\n")
                output.flush()
                if "error" not in result:
                    answered += 1
                elif (failed := failed + 1) <= _FAILURES_SHOWN:
                    terminal.warning(f"Line {result['line']}: {terminal.one_line(result['error'], 300)}")
                cost, unpriced = cost + (result["cost"] or 0), unpriced or result["cost"] is None
                progress.update(bar, advance=1, description=f"{failed:,} failed" if failed else "")
    spent, place = terminal.dollars(None if unpriced else cost), f" Results are in {path}." if path else ""
    terminal.notice(f"{answered:,} answered, {failed:,} failed, {spent}.{place}")
    if failed and path:
        terminal.notice("Run the same command again to retry the lines that failed.")
    return int(failed > 0)


def _output(args: argparse.Namespace) -> Path | None:
    if args.concurrency < 1:
        raise InputError("--concurrency must be at least 1.")
    if not args.file.is_file():
        raise InputError(f"There is no file {args.file}. A batch reads its input twice, so a pipe will not do.")
    if args.output == "-":
        return None
    path = Path(args.output) if args.output else args.file.with_suffix(".out.jsonl")
    if path.exists() and (not path.is_file() or path.samefile(args.file)):
        raise InputError(f"The results cannot go to {path}. Name a file of their own, or - for stdout.")
    return path.resolve() if path.is_symlink() else path


def _lines(path: Path, options: Options) -> Iterator[Line]:
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            if raw := raw.removeprefix(codecs.BOM_UTF8).strip():
                if number == 1 and raw.startswith(b"["):
                    raise InputError(f"{path} is a JSON list. Put each item on a line of its own, as `jq -c .[]` does.")
                try:
                    given = msgspec.json.decode(raw.decode(), type=str | Json)
                    fields = {"prompt": given} if isinstance(given, str) else given
                    digest = hashlib.sha256(msgspec.json.encode([fields, dumps(options)], order="sorted"))
                except UnicodeDecodeError:
                    yield Line(number, problem="It is not UTF-8. Save the file as UTF-8.")
                except (msgspec.DecodeError, RecursionError) as problem:
                    yield Line(number, problem=f"{problem}. Each line must be one JSON string or object.")
                else:
                    yield Line(number, fields, digest.hexdigest()[:16])


def _survey(source: Path, options: Options, results: Results, path: Path | None) -> tuple[int, bool]:
    """Count the lines, see whether one needs the command's model, and refuse results that answer something else."""
    total, matched, needs_model = 0, 0, False
    advice = "Choose a new file with -o, or remove the results that no longer apply."
    for line in _lines(source, options):
        total += 1
        if (digest := results.digest(line.number)) is None:
            needs_model |= not (line.problem or line.fields.get("model") or line.fields.get("purpose"))
        elif digest == line.digest:
            matched += 1
        else:
            raise InputError(f"Line {line.number} of {source}, or an option, has changed since {path} began. {advice}")
    if not total:
        raise InputError(f"{source} is empty.")
    if matched < results.count:
        raise InputError(f"{source} has changed: {path} answers lines that it no longer has. {advice}")
    return total, needs_model


async def _answer(client: Client, line: Line, model: str | None, options: Options) -> Json:
    fields = line.fields.copy()
    result = {"line": line.number, "id": fields.pop("id", None), "digest": line.digest}
    try:
        prompt, messages = fields.pop("prompt", None), fields.pop("messages", None)
        if not ((isinstance(prompt, str) and messages is None) or (isinstance(messages, list) and prompt is None)):
            raise InputError(line.problem or "Give either `prompt`, a string, or `messages`, a list.")
        if isinstance(prompt, str) and not prompt.strip():
            raise InputError("The prompt is empty.")
        given: Any = options | validate_options(fields)
        if "purpose" not in given:
            given.setdefault("model", model)
        reply = await client.achat(prompt or messages or (), **calls.with_ceiling(given.get("model"), given))
    except Error as error:
        return result | {"error": str(error), "kind": error.kind, "cost": total_cost(error.attempts)}
    return result | calls.as_json(reply)


def _progress(shown: bool) -> Progress:
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", "red")
    return Progress(*columns, console=console_on(sys.stderr), disable=not shown, redirect_stdout=False)
