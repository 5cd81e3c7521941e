"""Decoding the JSON body of a request, within the limits on its structure."""

import codecs
import gc

from segue.core.errors import InputError
from segue.core.json import Json
from segue.gateway.formats.large_json import count_bytes, decode_object

MAX_DEPTH = 128
"""The most levels of nesting in one message, tool or field."""
MAX_CONTAINERS = 300_000
"""The most objects and arrays in one body. A million tokens of dense JSON hold a third as many."""


def decode_body(data: bytes, item_lists: tuple[str, ...] = ()) -> Json:
    """Decode a body into its fields, without those that are null.

    `item_lists` names the fields that are lists of messages or tools. In those, nesting is counted from each item.
    They stay in the result even if they are null.

    Raises:
        InputError: The body holds too many objects and arrays.
        msgspec.DecodeError: The body is not a JSON object.
        RecursionError: The body is nested too deeply.
    """
    # Each container takes two brackets, so a short body cannot be over either limit.
    if len(data) > 2 * MAX_CONTAINERS and count_bytes(data, b"{") + count_bytes(data, b"[") > MAX_CONTAINERS:
        raise InputError(f"The request holds more than {MAX_CONTAINERS:,} objects and arrays.")
    body = decode_object(data.removeprefix(codecs.BOM_UTF8))
    if len(data) > 2 * MAX_DEPTH:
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
