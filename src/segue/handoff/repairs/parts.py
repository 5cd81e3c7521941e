"""The repairs that look at only one message: reasoning and signatures by their origin, media, ids and empty turns."""

from msgspec import Struct
from msgspec.structs import replace

from segue.catalog.facts import Facts, Model
from segue.core.messages import (
    Audio,
    File,
    Image,
    Message,
    Opaque,
    Origin,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from segue.core.records import Change
from segue.core.tokens import estimate_message, estimate_messages
from segue.handoff.repairs.identifiers import is_legal_id, make_legal_id, make_legal_name
from segue.handoff.repairs.media import fits_in_result, make_readable
from segue.handoff.repairs.state import RepairState
from segue.wire.think_tags import strip_thinking

OTHER_ACCOUNT_PREFIX = "not "
"""A prefix for a model's account. With it, no signed data counts as the model's own, so none is sent."""

_THINK_TAG_SEARCH_LENGTH = 40
"""How far into a text a think tag is looked for. Only white space may come before one."""


def repair_messages(state: RepairState, model: Model) -> None:
    """Repair each message on its own. Each tool message comes out with exactly one result."""
    facts = model.facts
    repaired = []
    for message in state.messages:
        if _is_plain(message, facts):
            repaired.append(message)
            continue
        has_original = state.view.find_original(message) is not None
        repair = _MessageRepair(message, model, facts, _is_own(message.origin, model), has_original)
        repaired += repair.run()
        state.view.media_bytes += repair.media_bytes
        for change in repair.changes:
            state.changes.note(change.kind, change.detail)
    state.messages = repaired


def estimate_repaired(message: Message, model: Model) -> int:
    """Estimate the tokens that a message takes in a view for `model`."""
    if _is_plain(message, model.facts):
        return estimate_message(message)
    repair = _MessageRepair(message, model, model.facts, _is_own(message.origin, model))
    return estimate_messages(repair.run())


def _is_plain(message: Message, facts: Facts) -> bool:
    """Tell quickly whether a message is of the usual kind that needs no repair: unsigned text, calls or one result.

    This only saves time. It may be false for any message, and must be false for each that `_MessageRepair` changes.
    """
    parts = message.parts
    if not parts:
        return False
    if message.role == "tool":
        result = parts[0]
        if len(parts) > 1 or type(result) is not ToolResult:
            return False
        return isinstance(result.content, str) and is_legal_id(result.call_id, facts)
    for part in parts:
        if type(part) is Text:
            # After white space there may be nothing, and `<` may open a think tag.
            if part.native or part.text[:1].strip() in ("", "<"):
                return False
        elif type(part) is ToolCall and message.role == "assistant":
            if part.native or not is_legal_id(part.id, facts) or make_legal_name(part.name) != part.name:
                return False
        else:
            return False
    return True


def _is_own(origin: Origin | None, model: Model) -> bool:
    """Tell whether a message's signed data may go back to a model.

    Providers refuse signed data from another model, and from another organisation.
    """
    if origin is None or origin.api != model.api:
        return False
    if not origin.provider:
        # The caller brought the data along, and only its format is known. It goes to any model of that format.
        return not model.account.startswith(OTHER_ACCOUNT_PREFIX)
    return origin.model == model.id and origin.account == model.account and origin.provider == model.provider


class _MessageRepair(Struct, gc=False):
    """The repair of one message, which sorts its parts into the messages that will stand for it."""

    message: Message
    model: Model
    facts: Facts
    is_own: bool
    """Whether the model wrote the message, so that its signed data may go back."""
    has_original: bool = False
    """Whether the caller wrote the message in the model's own format."""

    results: list[ToolResult] = []
    """Each becomes a tool message of its own."""
    kept_parts: list[Part] = []
    """The parts that stay in the message."""
    moved_parts: list[Part] = []
    """Media that has to move to a user message, with the texts that introduce it."""
    has_content: bool = False
    """Whether `kept_parts` holds more than reasoning and signatures."""
    media_bytes: int = 0
    changes: list[Change] = []

    def run(self) -> list[Message]:
        """Return the messages that stand for the message in a view. That is the message itself if nothing changed."""
        if self.has_original and self.facts.window is None:
            # The catalogue does not list this model, so the caller knows better what it can read.
            self.facts = replace(self.facts, pdf=True, audio=True, result_media=True)
        from_assistant = self.message.role == "assistant"
        for part in self.message.parts:
            if type(part) is Text:
                self._add_text(part)
            elif type(part) is Reasoning and from_assistant:
                self._add_reasoning(part)
            elif type(part) is ToolCall and from_assistant:
                self._add_call(part)
            elif type(part) is ToolResult:
                self._add_result(part)
            elif isinstance(part, (Image, Audio, File)):
                self._add_media(part)
            elif type(part) is Opaque and self.is_own:
                self._add_content(part)
            else:
                self.changes.append(Change("opaque", "left out a part that only its origin understands"))
        if not self.has_content and not self.results:
            self.changes.append(Change("empty", "left out an empty turn"))
        if not self.changes and self._is_unchanged():
            return [self.message]
        return self._build_messages()

    def _add_content(self, part: Part) -> None:
        self.kept_parts.append(part)
        self.has_content = True

    def _add_text(self, part: Text) -> None:
        """Keep a text without its think tags and without another model's signature, unless it is blank."""
        if part.native and not self.is_own:
            part = Text(part.text)
        # Reasoning that is left in tags teaches the next model to print tags.
        may_hold_reasoning = self.message.role == "assistant" and not self.has_original
        if may_hold_reasoning and "<th" in part.text[:_THINK_TAG_SEARCH_LENGTH]:
            answer = strip_thinking(part.text)
            if answer != part.text:
                self.changes.append(Change("reasoning", "left out reasoning in think tags"))
                part = Text(answer)
        if part.text and not part.text.isspace():
            self._add_content(part)
        elif part.native:  # Gemini signs an empty text at the end of a stream.
            self.kept_parts.append(part)

    def _add_reasoning(self, part: Reasoning) -> None:
        """Keep the model's own reasoning, and plain reasoning from the same vendor. Leave out any other."""
        if self.is_own or self._may_share(part):
            self.kept_parts.append(part)
            return
        origin = self.message.origin
        author = "another model"
        if origin and origin.provider:
            author = f"{origin.provider}/{origin.model}"
            if origin.model == self.model.id and origin.provider == self.model.provider:
                author += " on another account"
        self.changes.append(Change("reasoning", f"left out the reasoning of {author}"))

    def _may_share(self, part: Reasoning) -> bool:
        """Tell whether the model may see reasoning that is not its own.

        Unsigned reasoning may pass between one vendor's models. It is never sent as text, because Claude can refuse
        for good once it has seen another model's reasoning in that form.
        """
        if part.native or not part.text or not self.facts.reasoning_field:
            return False
        origin = self.message.origin
        return origin is None or origin.provider in ("", self.model.provider)

    def _add_call(self, call: ToolCall) -> None:
        """Keep a call, with an id and a name that the model accepts, and without another model's signature."""
        call_id = make_legal_id(call.id, self.facts)
        name = make_legal_name(call.name)
        if call_id != call.id:
            self.changes.append(Change("call_id", "rewrote a call id that the model would refuse"))
        has_foreign_fields = call.native and not self.is_own
        if call_id != call.id or name != call.name or has_foreign_fields:
            native = call.native if self.is_own else None
            call = ToolCall(call_id, name, call.arguments, call.incomplete, native)
        self._add_content(call)

    def _add_result(self, result: ToolResult) -> None:
        """Keep a result, under the same id as its call gets, and with content that the model can read."""
        call_id = make_legal_id(result.call_id, self.facts)
        content = result.content
        if not isinstance(content, str):
            content = self._repair_result_parts(content, call_id)
        if call_id != result.call_id or content != result.content:
            result = ToolResult(call_id, content, result.is_error)
        self.results.append(result)

    def _repair_result_parts(
        self, parts: tuple[Text | Image | Audio | File, ...], call_id: str
    ) -> tuple[Text | Image | Audio | File, ...]:
        """Return the parts that may stay inside a result, and move the others out."""
        staying: list[Text | Image | Audio | File] = []
        moving: list[Part] = []
        for part in parts:
            if isinstance(part, Text):
                staying.append(Text(part.text))
                continue
            self.media_bytes += len(part.data)
            readable = make_readable(part, self.facts, self.has_original, self.changes)
            if isinstance(readable, Text) or fits_in_result(readable, self.facts, self.has_original):
                staying.append(readable)
            else:
                moving.append(readable)
        if moving:
            self.changes.append(Change("media", "moved media from a tool result to a user message"))
            self.moved_parts += [Text(f"[Attached to the result of tool call {call_id}:]"), *moving]
            staying.append(Text("[See the attachment in the next user message.]"))
        return tuple(staying)

    def _add_media(self, media: Image | Audio | File) -> None:
        """Keep media in a form that the model can read. Only a user message may hold it, unless the model made it."""
        self.media_bytes += len(media.data)
        if self.is_own and media.native:
            self._add_content(media)
            return
        part = make_readable(media, self.facts, self.has_original, self.changes)
        role = self.message.role
        if role in ("assistant", "system") and type(part) is not Text:
            self.moved_parts += [Text(f"[Attached to the {role}'s message:]"), part]
            part = Text("[See the attachment in the next message.]")
        self._add_content(part)

    def _is_unchanged(self) -> bool:
        parts = self.message.parts
        if self.message.role == "tool":
            return len(parts) == 1 and tuple(self.results) == parts
        return tuple(self.kept_parts) == parts

    def _build_messages(self) -> list[Message]:
        """Build one message for each result, then the rest of the message, then one for the media that moved."""
        messages = []
        for result in self.results:
            messages.append(Message("tool", (result,)))
        if self.has_content:
            role = "user" if self.message.role == "tool" else self.message.role
            origin = self.message.origin if self.is_own else None
            messages.append(Message(role, tuple(self.kept_parts), origin))
        if self.moved_parts:
            messages.append(Message("user", tuple(self.moved_parts)))
        return messages
