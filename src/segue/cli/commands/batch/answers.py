"""Sends one line of a batch to its model, and builds the line's row of the output."""

from msgspec import Struct

from segue.cli.call_options import add_output_limit
from segue.cli.commands.batch.input_file import InputLine
from segue.cli.reply_json import reply_to_json
from segue.client import Client
from segue.core.errors import Error, InputError
from segue.core.inputs import Input
from segue.core.json import Json
from segue.core.options import Options, validate_options
from segue.core.records import total_cost

_NON_OPTION_FIELDS = ("id", "prompt", "messages")


class LineResult(Struct, frozen=True):
    """The answer to one line, or its failure."""

    line_number: int
    row: Json
    """What is written to the output."""
    cost: float | None
    """The cost in US dollars, or None if the price is unknown. A failure may have a cost too."""
    error: str | None = None


async def answer_line(client: Client, default_model: str | None, options: Options, line: InputLine) -> LineResult:
    """Answer a line. If the line is wrong or the call fails, the result holds the error."""
    # `line` must stay the first key: `OutputFile` recognises a half-written row by it.
    identity = {"line": line.number, "id": line.fields.get("id"), "digest": line.digest}
    try:
        messages = _read_messages(line)
        reply = await client.achat(messages, **_merge_options(line, default_model, options))
    except Error as error:
        cost = total_cost(error.attempts)
        failure = {"error": str(error), "kind": error.kind, "cost": cost}
        return LineResult(line.number, identity | failure, cost, error=str(error))
    return LineResult(line.number, identity | reply_to_json(reply), reply.cost)


def _read_messages(line: InputLine) -> Input:
    """Return a line's prompt or its messages. It must have exactly one of the two."""
    if line.parse_error:
        raise InputError(line.parse_error)
    prompt = line.fields.get("prompt")
    messages = line.fields.get("messages")
    if isinstance(prompt, str) and messages is None:
        if not prompt.strip():
            raise InputError("The prompt is empty.")
        return prompt
    if isinstance(messages, list) and prompt is None:
        return messages
    raise InputError("Give either `prompt`, a string, or `messages`, a list.")


def _merge_options(line: InputLine, default_model: str | None, command_options: Options) -> Options:
    """Combine the command's options with those of a line. The line's own options win."""
    line_options = {name: value for name, value in line.fields.items() if name not in _NON_OPTION_FIELDS}
    options = command_options | validate_options(line_options)
    if default_model is not None and "purpose" not in options:
        options.setdefault("model", default_model)
    return add_output_limit(options.get("model"), options)
