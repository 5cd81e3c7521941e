"""The repairs that need only one message: reasoning and signatures by origin, media, ids, emptiness."""

import hashlib
import re

from msgspec import Struct
from msgspec.structs import replace

from segue.catalog.facts import Facts, Model
from segue.core import tokens
from segue.core.messages import (
    Audio,
    File,
    Image,
    Media,
    Message,
    Opaque,
    Origin,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from segue.core.replies import Change
from segue.handoff.repairs.state import RepairState
from segue.handoff.repairs.tools import legal_name
from segue.wire.think_tags import without_thinking

DISOWNED = "not "
"""Put before a model's account, it makes nothing signed the model's own."""


class _Repaired(Struct):
    messages: list[Message]
    changes: list[Change]


def repair_messages(stretch: RepairState, model: Model) -> None:
    """Repair each message on its own. A tool message comes out with exactly one result."""
    messages = []
    for message in stretch.messages:
        repaired = _repair(message, model, id(message) in stretch.originals)
        if repaired is None:
            messages.append(message)
        else:
            messages += repaired.messages
            for change in repaired.changes:
                stretch.note(change.kind, change.detail)
    stretch.messages = messages


def estimate_repaired(message: Message, model: Model) -> int:
    """The tokens that a message takes in a view for `model`."""
    repaired = _repair(message, model)
    return sum(map(tokens.estimate_message, repaired.messages)) if repaired else tokens.estimate_message(message)


def is_own(origin: Origin | None, model: Model) -> bool:
    """Whether signed data goes back. Providers refuse it from another model, and from another organisation.

    Of data that a gateway's caller brought along only the format is known, so it goes to any model of that format.
    """
    if origin is not None and not origin.provider:
        return origin.api == model.api and not model.account.startswith(DISOWNED)
    return origin is not None and (
        origin.model == model.id
        and origin.account == model.account
        and origin.provider == model.provider
        and origin.api == model.api
    )


def short_id(text: str) -> str:
    """Nine letters and digits, which is all that the strictest provider, Mistral, takes for a call id."""
    return hashlib.blake2b(text.encode(errors="replace")).hexdigest()[:9]


def _repair(message: Message, model: Model, written: bool = False) -> _Repaired | None:
    """What stands for a message in a view; None where it can stand as it is."""
    role = message.role
    if (
        len(message.parts) == 1
        and type(only := message.parts[0]) is Text
        and role != "tool"
        and not only.native
        and only.text[:1].strip() not in ("", "<")
    ):
        return None
    changes: list[Change] = []
    own, facts = is_own(message.origin, model), model.facts
    if written and facts.window is None:  # A gateway's caller knows more of this model than the catalogue does.
        facts = replace(facts, pdf=True, audio=True, result_media=True)
    results: list[Message] = []
    kept: list[Part] = []
    shown: list[Part] = []  # Media that has to move to a user message.
    spoke = False
    for part in message.parts:
        if type(part) is Text:
            part = _text(part, role == "assistant" and not written, own, changes)
            if not part.text or part.text.isspace():
                if part.native:  # Gemini signs an empty text at the end of a stream.
                    kept.append(part)
                continue
        elif type(part) is ToolCall and role == "assistant":
            part = _call(part, own, model.facts, changes)
        elif type(part) is ToolResult:
            results.append(Message("tool", (_result(part, facts, written, shown, changes),)))
            continue
        elif type(part) is Reasoning and role == "assistant":
            kept += [part] if own else _foreign_reasoning(part, message.origin, model, changes)
            continue
        elif isinstance(part, Media):
            if not (own and part.native):
                part = _readable(part, facts, written, changes)
                if role in ("assistant", "system") and type(part) is not Text:
                    shown += [Text(f"[Attached to the {role}'s message:]"), part]
                    part = Text("[See the attachment in the next message.]")
        elif not (own and type(part) is Opaque):
            changes.append(Change("opaque", "left out a part that only its origin understands"))
            continue
        kept.append(part)
        spoke = True
    if not (spoke or results):
        changes.append(Change("empty", "left out an empty turn"))
    elif not (changes or shown):
        if results and role == "tool" and len(message.parts) == 1 and results[0].parts[0] is message.parts[0]:
            return None
        if not results and role != "tool" and tuple(kept) == message.parts:
            return None
    if spoke:
        results.append(Message("user" if role == "tool" else role, tuple(kept), message.origin if own else None))
    return _Repaired([*results, Message("user", tuple(shown))] if shown else results, changes)


def _text(part: Text, answered: bool, own: bool, changes: list[Change]) -> Text:
    # Reasoning left in tags teaches the next model to print tags.
    if answered and "<th" in part.text[:40] and (answer := without_thinking(part.text)) != part.text:
        changes.append(Change("reasoning", "left out reasoning in think tags"))
        return Text(answer)
    return Text(part.text) if part.native and not own else part


def _foreign_reasoning(part: Reasoning, origin: Origin | None, model: Model, changes: list[Change]) -> list[Part]:
    # Plain reasoning may pass between one vendor's models. Claude can refuse for good on seeing another's as text.
    if (
        part.text
        and model.facts.reasoning_field
        and not part.native
        and (not origin or origin.provider in ("", model.provider))
    ):
        return [part]
    source = f"{origin.provider}/{origin.model}" if origin and origin.provider else "another model"
    elsewhere = " on another account" if source == model.name else ""
    changes.append(Change("reasoning", f"left out the reasoning of {source}{elsewhere}"))
    return []


def _call(call: ToolCall, own: bool, facts: Facts, changes: list[Change]) -> ToolCall:
    id, name = _legal_id(call.id, facts), legal_name(call.name)
    if id != call.id:
        changes.append(Change("call_id", "rewrote a call id that the model would refuse"))
    if id == call.id and name == call.name and (own or not call.native):
        return call
    return ToolCall(id, name, call.arguments, call.incomplete, call.native if own else None)


def _legal_id(id: str, facts: Facts) -> str:
    return id if id != "null" and re.fullmatch(facts.call_id, id) else short_id(id)


def _result(result: ToolResult, facts: Facts, written: bool, shown: list[Part], changes: list[Change]) -> ToolResult:
    id = _legal_id(result.call_id, facts)
    if isinstance(result.content, str):
        return result if id == result.call_id else replace(result, call_id=id)
    parts = [Text(p.text) if isinstance(p, Text) else _readable(p, facts, written, changes) for p in result.content]
    inside = facts.result_media and facts.tools == "native"
    moved = [p for p in parts if not (isinstance(p, Text) or (inside and (written or isinstance(p, Image | File))))]
    if moved:
        changes.append(Change("media", "moved media from a tool result to a user message"))
        shown += [Text(f"[Attached to the result of tool call {id}:]"), *moved]
        parts = [*(p for p in parts if p not in moved), Text("[See the attachment in the next user message.]")]
    repaired = ToolResult(id, tuple(parts), result.is_error)
    return result if repaired == result else repaired


def _readable(media: Media, facts: Facts, written: bool, changes: list[Change]) -> Text | Image | Audio | File:
    """Media that the model can read, a text file as its text, or else a placeholder."""
    kind = media.media_type
    if isinstance(media, Image):
        readable = facts.vision and (not kind or kind in facts.image_types)
    elif isinstance(media, Audio) or kind.startswith("video/"):
        readable = facts.audio
    else:
        readable = facts.pdf and (written or kind in ("application/pdf", ""))
        if not readable and media.data and kind != "application/pdf" and b"\0" not in media.data:
            return Text(f"[File {media.name or kind}]\n{media.data.decode('utf-8-sig', 'replace')}")
    if readable and (facts.media_urls or not media.url):
        return replace(media, native=None) if media.native else media  # type: ignore[return-value]
    what = " ".join(filter(None, [type(media).__name__.lower(), media.name or media.url[:200], kind and f"({kind})"]))
    changes.append(
        Change("media", f"put a placeholder for {type(media).__name__.lower()} input that the model cannot read")
    )
    return Text(f"[Omitted, as this model cannot read it: {what}]")
