"""What a client cannot hold of a reply, packed for the one opaque field that its format sends back.

A carrier has the reply's origin and a slot for each part, in order. The text and the calls stay the client's.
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

BLANK = "segue1AA"
"""A carrier that holds nothing, and the start of every other. It is base64, which Gemini's SDKs decode."""
_GROWTH = 16
"""How much larger a carrier may be once it is unpacked."""


class _Slot(Struct, array_like=True, omit_defaults=True):
    kind: Literal["reasoning", "text", "call", "media", "shown", "hidden"]
    native: Json | None = None
    text: str = ""
    size: int = 0


class _Carrier(Struct, array_like=True):
    origin: Origin
    slots: list[_Slot]


_decode = msgspec.json.Decoder(_Carrier).decode
_CLIENTS = {"id", "phase", "type", "name", "namespace"}
"""Native fields that need no carrier: the client has them, or they count only beside the reasoning before them."""
_KINDS: dict[str, type] = {"call": ToolCall, "media": Media, "shown": Opaque}


def is_carrier(text: object) -> TypeGuard[str]:
    """Whether the value of an opaque field is Segue's, and not a provider's."""
    return isinstance(text, str) and text.startswith(BLANK)


def pack(origin: Origin | None, parts: Sequence[Part], api: str, shows: bool) -> str:
    """A carrier for a client of `api`. With `shows`, it holds the native fields of its own format's text and calls."""
    own = origin is not None and origin.api == api
    slots = [_slot(part, own, own and shows) for part in parts]
    while slots and slots[-1].kind != "reasoning" and not slots[-1].native:
        slots.pop()
    if origin is None or not any(s.kind == "reasoning" or (s.native or {}).keys() - _CLIENTS for s in slots):
        return BLANK
    packed = zlib.compress(data := dumps(_Carrier(origin, slots)), 1)
    return BLANK + base64.b64encode(packed if len(data) <= len(packed) * _GROWTH else zlib.compress(data, 0)).decode()


def _slot(part: Part, own: bool, shown: bool) -> _Slot:
    native = getattr(part, "native", None)
    if isinstance(part, Reasoning):
        return _Slot("reasoning", native, part.text)
    if isinstance(part, Opaque):
        return _Slot("shown") if own else _Slot("hidden", native)
    if isinstance(part, Text):
        return _Slot("text", None if shown else native, size=len(part.text))
    return _Slot("call" if isinstance(part, ToolCall) else "media", None if shown else native)


def restore(carriers: Sequence[str], parts: Sequence[Part], api: str) -> Message:
    """The assistant message of which a client of `api` has sent back `parts`. The last full carrier counts."""
    left: deque[Part] = deque(part for part in parts if not isinstance(part, Reasoning))
    if not (packed := next((carrier for carrier in reversed(carriers) if carrier != BLANK), None)):
        return Message("assistant", tuple(left), Origin("", "", api=api))
    try:
        data = base64.urlsafe_b64decode(packed[len(BLANK) :] + "==")
        carrier = _decode(zlib.decompressobj().decompress(data, len(data) * _GROWTH + 1))
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise InputError("The signature of an assistant turn is damaged. Send it unchanged, or leave it out.") from None
    if carrier.origin.api != api:
        left = deque(replace(part, native=None) if type(part) in (Text, ToolCall) else part for part in left)
    restored: list[Part] = []
    for slot in carrier.slots:
        if slot.kind == "reasoning":
            restored.append(Reasoning(slot.text, slot.native))
        elif slot.kind == "hidden":
            restored.append(Opaque(slot.native or {}))
        elif part := _text(left, slot.size) if slot.kind == "text" else _take(left, _KINDS[slot.kind]):
            restored.append(replace(part, native=_native(part, slot)) if slot.native else part)
    return Message("assistant", (*restored, *left), carrier.origin)


def _native(part: Part, slot: _Slot) -> Json:
    """The slot's fields, and the caller's own that tell a call's kind and its name within a namespace."""
    given = getattr(part, "native", None) or {}
    return {key: given[key] for key in ("type", "name") if key in given} | (slot.native or {})


def _take(left: deque[Part], kind: type) -> Part | None:
    for at in range(min(len(left), 256)):  # Searching further would take quadratic time for no real reply.
        if isinstance(part := left[at], kind):
            del left[at]
            return part
    return None


def _text(left: deque[Part], size: int) -> Text:
    """The next `size` characters, however the client has cut or joined them."""
    pieces, native = [], None
    while size > 0 and isinstance(part := _take(left, Text), Text):
        if len(part.text) > size:
            left.appendleft(Text(part.text[size:]))
        pieces.append(part.text[:size])
        size, native = size - len(part.text), part.native
    return Text("".join(pieces), native)
