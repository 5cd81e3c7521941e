"""Structured output from a model that cannot enforce a schema, and that was only asked for JSON in its prompt."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from segue.core.json import dumps
from segue.core.messages import Text
from segue.core.records import Change
from segue.core.replies import Reply
from segue.core.schemas import parse_output


def is_output_prompted(changes: Sequence[Change]) -> bool:
    """Tell from an attempt's changes whether the schema was only described in the prompt."""
    return any(change.kind == "output" for change in changes)


def extract_json_answer(reply: Reply) -> Reply:
    """Reduce the text of a prompted reply to its JSON. Any other reply is returned as it is.

    Such a model may put a code fence or a sentence around the JSON, and no SDK can parse that.
    """
    if reply.stop != "stop" or not is_output_prompted(reply.changes):
        return reply
    try:
        json_text = dumps(parse_output(reply.text, Any)).decode()
    except ValueError:
        return reply
    texts = [part for part in reply.message.parts if isinstance(part, Text)]
    other_parts = [part for part in reply.message.parts if not isinstance(part, Text)]
    return replace(reply, message=reply.message.with_parts([*other_parts, Text(json_text, texts[-1].native)]))
