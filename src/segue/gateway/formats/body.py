"""Decoding the JSON body of a request, within the limit on nesting."""

import gc
from typing import Any

import msgspec

from segue.core.json import Json

MAX_DEPTH = 128
"""The most levels of nesting in one message, tool or field."""

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def decode_body(data: bytes, item_lists: tuple[str, ...] = ()) -> Json:
    """Decode a body into its fields, without those that are null.

    `item_lists` names the fields that are lists of messages or tools. In those, nesting is counted from each item.
    They stay in the result even if they are null.

    Raises:
        msgspec.DecodeError: The body is not a JSON object.
        RecursionError: The body is nested too deeply.
    """
    body = _decode_object(data)
    if len(data) > 2 * MAX_DEPTH:  # Each level takes two brackets.
        _check_depth(body, item_lists)
    return {name: value for name, value in body.items() if value is not None or name in item_lists}


def _check_depth(body: Json, item_lists: tuple[str, ...]) -> None:
    """Raise a `RecursionError` if a message, a tool or a field has more than `MAX_DEPTH` levels."""
    level = []
    for name, value in body.items():
        if name in item_lists and type(value) is list:
            level.extend(value)
        else:
            level.append(value)

    for _ in range(MAX_DEPTH):
        # This lists the values in all of the dicts and lists, and does so in C. A loop in Python would take about as
        # long as decoding the body.
        level = gc.get_referents(*level)
        if not level:
            return
    if any(isinstance(value, dict | list) for value in level):
        raise RecursionError
