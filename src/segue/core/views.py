"""A request in the form that one model accepts."""

from msgspec import Struct
from msgspec.structs import replace

from segue.core.json import Json
from segue.core.messages import Message
from segue.core.options import Options
from segue.core.passthrough import Original, Passthrough
from segue.core.records import Change
from segue.core.tools import Tool


class View(Struct):
    """A request after it has been repaired for one model. A `Format` encodes it as a request body.

    Each attempt gets a new view. An encoder needs `messages`, `tools`, `options` and `schema`, and can rely on this:

    - The `system` option is already the first message. Roles come in an order that the model's facts allow.
    - An assistant message with tool calls is followed by one tool message for each call, in the order of the calls.
      Each of those holds exactly one `ToolResult`. Call ids are unique, and the model accepts them.
    - No message is empty, and the model can read all the media.
    - Every `native` field and every `Opaque` part is the model's own, and is meant to be sent back.

    The messages, the tools and the dicts inside them are shared with the caller's history. An encoder may put them in
    its body, but must never change them.

    Example:
        >>> def encode(view: View, model: Model, stream: bool) -> dict:
        ...     turns = [{"speaker": message.role, "text": message.text} for message in view.messages]
        ...     if "stop" in view.options:
        ...         view.note("parameter", "dropped stop, which the format lacks")
        ...     return {"model": model.id, "turns": turns, "stream": stream}
    """

    messages: list[Message]
    """The whole conversation, with its system messages."""
    tools: tuple[Tool, ...]
    """The tools for the body's own field, with names and schemas that the model accepts."""
    options: Options
    """The call's options, less those that the model refuses.

    An encoder sends `temperature`, `top_p`, `max_tokens`, `stop` and `tool_choice`, and may act on `cache`.
    """
    schema: Json | None
    """The JSON Schema of the answer, if the provider is to enforce one."""
    changes: list[Change] = []
    """The ways in which the view differs from the request. They end up in `reply.changes`."""
    fields: Json = {}
    """Raw body fields: those of the reasoning level, then the caller's `extra`. Segue lays them over the body."""
    headers: dict[str, str] = {}
    """The caller's HTTP headers that turn on features of the provider."""
    thinking: bool = False
    """Whether the model will reason before it answers."""
    offered: dict[str, Tool] = {}
    """The caller's tools, by the name under which the model knows them."""
    emulated: bool = False
    """Whether the tools are described in the prompt, so that calls come back as text."""
    instructions: list[str] = []
    """The texts that repairs have added to the end of the system prompt. They are in `messages` too."""
    tokens: int = 0
    """The estimated size of the messages and the tools."""
    media_bytes: int = 0
    """The size of the media in the messages."""
    passthrough: Passthrough | None = None
    """What the request says that only one API format can express. That format need not be the model's."""
    originals: dict[int, Original] = {}
    """The passthrough's originals, by the `id` of their values. It is empty unless they are in the model's format."""

    def note(self, kind: str, detail: str, count: int = 1) -> None:
        """Record a way in which what is sent differs from what was asked.

        Args:
            kind: A short word for programs, such as `parameter` or `tool`.
            detail: A phrase for people. Changes with the same detail are counted together.
            count: How many times it happened.
        """
        for position, change in enumerate(self.changes):
            if change.detail == detail:
                self.changes[position] = Change(kind, detail, change.count + count)
                return
        self.changes.append(Change(kind, detail, count))

    def find_original(self, value: Message | Tool) -> Original | None:
        """Find how the caller wrote a message or a tool, if that was in the model's format and no repair changed it."""
        if not self.originals:
            return None
        return self.originals.get(id(value))

    def keep_original(self, message: Message, repaired: Message) -> None:
        """Let a repaired message keep the original of the message that it replaces, if there is one."""
        original = self.find_original(message)
        if original:
            self.originals[id(repaired)] = replace(original, value=repaired)
