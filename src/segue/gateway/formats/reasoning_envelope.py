"""The reasoning envelope: the parts of a reply that the caller's format cannot hold, packed into one string.

Every format has one opaque field that callers send back unchanged, such as the signature of a thinking block. The
gateway puts the envelope there. On the next request it unpacks the envelope and rebuilds the assistant's message.

An envelope holds the reply's origin and one slot for each part, in order. It does not hold the text or the tool calls.
Those come back from the caller, which may have edited them.

Callers keep envelopes in their histories, so the encoding must never change.
"""

import base64
import zlib
from collections import deque
from collections.abc import Sequence
from typing import Literal, TypeGuard

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from segue.core.errors import InputError
from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, Opaque, Origin, Part, Reasoning, Text, ToolCall

EMPTY_ENVELOPE = "segue1AA"
"""An envelope that holds nothing, and the prefix of every other. It is base64, because Gemini's SDKs decode it."""

_MAX_EXPANSION = 16
"""How many times larger an envelope may become when it is decompressed."""
_MAX_PARTS_SEARCHED = 256
"""How far to look for the part that fills a slot. No real reply needs more, and no limit would mean quadratic time."""
_FIELDS_THAT_NEED_NO_ENVELOPE = {"id", "phase", "type", "name", "namespace"}
"""Native fields that the caller has already, or that matter only together with the reasoning before them."""
_PART_TYPE_BY_SLOT_KIND: dict[str, type] = {"call": ToolCall, "media": Media, "shown": Opaque}


class _Slot(Struct, array_like=True, omit_defaults=True):
    """The place of one part in the reply, with what the caller was not given of that part."""

    kind: Literal["reasoning", "text", "call", "media", "shown", "hidden"]
    """`shown` is an opaque part that the caller was given. `hidden` is one that exists only in the envelope."""
    native: Json | None = None
    text: str = ""
    """The text of a reasoning part."""
    size: int = 0
    """The length of a text part."""


class _Envelope(Struct, array_like=True):
    """The content of an envelope, before it is compressed."""

    origin: Origin
    slots: list[_Slot]


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def is_envelope(value: object) -> TypeGuard[str]:
    """Tell whether the value of an opaque field was written by Segue, and not by a provider."""
    return isinstance(value, str) and value.startswith(EMPTY_ENVELOPE)


def pack_envelope(origin: Origin | None, parts: Sequence[Part], api: str, shows_native_fields: bool) -> str:
    """Pack the parts of a reply for a caller that speaks `api`.

    `shows_native_fields` says that such a caller is given the native fields of text and calls directly, if the model
    speaks its format too.
    """
    if origin is None:
        return EMPTY_ENVELOPE
    same_format = origin.api == api
    slots = [_make_slot(part, same_format, same_format and shows_native_fields) for part in parts]
    while slots and slots[-1].kind != "reasoning" and not slots[-1].native:
        slots.pop()
    if not any(map(_needs_envelope, slots)):
        return EMPTY_ENVELOPE

    data = dumps(_Envelope(origin, slots))
    compressed = zlib.compress(data, zlib.Z_BEST_SPEED)
    if len(data) > len(compressed) * _MAX_EXPANSION:  # Unpacking would refuse it.
        compressed = zlib.compress(data, zlib.Z_NO_COMPRESSION)
    return EMPTY_ENVELOPE + base64.b64encode(compressed).decode()


def _make_slot(part: Part, same_format: bool, caller_has_native_fields: bool) -> _Slot:
    native = getattr(part, "native", None)
    if isinstance(part, Reasoning):
        return _Slot("reasoning", native, part.text)
    if isinstance(part, Opaque):
        return _Slot("shown") if same_format else _Slot("hidden", native)
    if caller_has_native_fields:
        native = None
    if isinstance(part, Text):
        return _Slot("text", native, size=len(part.text))
    return _Slot("call" if isinstance(part, ToolCall) else "media", native)


def _needs_envelope(slot: _Slot) -> bool:
    if slot.kind == "reasoning":
        return True
    return slot.native is not None and not slot.native.keys() <= _FIELDS_THAT_NEED_NO_ENVELOPE


def restore_message(envelopes: Sequence[str], parts: Sequence[Part], api: str) -> Message:
    """Rebuild an assistant message from the envelopes and the parts that a caller of `api` has sent back.

    A stream may have sent several envelopes, each more complete than the one before. The last that is not empty counts.

    Raises:
        InputError: The envelope is damaged.
    """
    caller_parts: list[Part] = [part for part in parts if type(part) is not Reasoning]
    full_envelopes = [envelope for envelope in envelopes if envelope != EMPTY_ENVELOPE]
    if not full_envelopes:
        return Message("assistant", tuple(caller_parts), Origin("", "", api=api))

    envelope = _unpack_envelope(full_envelopes[-1])
    if envelope.origin.api != api:
        caller_parts = [_drop_native_fields(part) for part in caller_parts]

    remaining = deque(caller_parts)
    restored = []
    for slot in envelope.slots:
        part = _fill_slot(slot, remaining)
        if part is not None:
            restored.append(part)
    return Message("assistant", (*restored, *remaining), envelope.origin)


def _unpack_envelope(text: str) -> _Envelope:
    try:
        compressed = base64.urlsafe_b64decode(text.removeprefix(EMPTY_ENVELOPE) + "==")
        max_size = len(compressed) * _MAX_EXPANSION + 1
        return _decode_envelope(zlib.decompressobj().decompress(compressed, max_size))
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise InputError("The signature of an assistant turn is damaged. Send it unchanged, or leave it out.") from None


def _drop_native_fields(part: Part) -> Part:
    """Remove the fields of the caller's format from a text or a call that a model of another format wrote."""
    if isinstance(part, Text | ToolCall) and part.native is not None:
        return replace(part, native=None)
    return part


def _fill_slot(slot: _Slot, remaining: deque[Part]) -> Part | None:
    """Build the part for a slot, taking from `remaining` what the caller holds. Give None if the caller removed it."""
    if slot.kind == "reasoning":
        return Reasoning(slot.text, slot.native)
    if slot.kind == "hidden":
        return Opaque(slot.native or {})

    part: Part | None
    if slot.kind == "text":
        part = _take_text(remaining, slot.size)
    else:
        part = _take_part(remaining, _PART_TYPE_BY_SLOT_KIND[slot.kind])
    if part is None or not slot.native:
        return part

    # Only the caller's fields tell the kind of a call, and its name within a namespace.
    caller_fields = getattr(part, "native", None) or {}
    kept_fields = {name: caller_fields[name] for name in ("type", "name") if name in caller_fields}
    return replace(part, native=kept_fields | slot.native)


def _take_part(remaining: deque[Part], part_type: type) -> Part | None:
    """Remove and return the first part of a type."""
    for index in range(min(len(remaining), _MAX_PARTS_SEARCHED)):
        part = remaining[index]
        if isinstance(part, part_type):
            del remaining[index]
            return part
    return None


def _take_text(remaining: deque[Part], size: int) -> Text:
    """Remove and return the next `size` characters of text, however the caller has split or joined its text parts."""
    texts = []
    native = None
    while size > 0:
        part = _take_part(remaining, Text)
        if not isinstance(part, Text):
            break
        if len(part.text) > size:
            remaining.appendleft(Text(part.text[size:]))
        texts.append(part.text[:size])
        size -= len(part.text)
        native = part.native
    return Text("".join(texts), native)
