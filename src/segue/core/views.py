"""A request as one model accepts it."""

from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Message
from segue.core.passthrough import Original, Passthrough
from segue.core.replies import Change
from segue.core.requests import Options
from segue.core.tools import Tool


class View(Struct):
    """What handoff hands to a codec.

    Each assistant message with calls is followed by one tool message for each call, in order and with one result.
    Every `native` field and opaque part in it is the model's own.
    """

    messages: list[Message]
    tools: tuple[Tool, ...]
    """The tools that go in the request's own field."""
    options: Options
    schema: Json | None
    """The schema that the provider is to enforce."""
    changes: list[Change] = []
    fields: Json = {}
    """Raw fields to lay over the body: the reasoning level's, then the caller's `extra`."""
    headers: dict[str, str] = {}
    """A gateway caller's feature flags."""
    thinking: bool = False
    offered: dict[str, Tool] = {}
    """The caller's tools, by the name under which the model knows them."""
    emulated: bool = False
    """The tools are described in the prompt, and calls come back as text."""
    instructions: list[str] = []
    """What repairs have added to the end of the system prompt."""
    tokens: int = 0
    """The estimated size of the messages and the tools."""
    passthrough: Passthrough | None = None
    """The request's passthrough, in whichever format it is."""
    originals: dict[int, Original] = {}
    """The passthrough's originals by the `id` of their values. It is empty unless they are in the model's format."""

    def find_original(self, value: Message | Tool) -> Original | None:
        """Find how the caller wrote a message or a tool, if that was in the model's format and no repair changed it."""
        return self.originals.get(id(value))

    def note(self, kind: str, detail: str, count: int = 1) -> None:
        for at, change in enumerate(self.changes):
            if change.detail == detail:
                self.changes[at] = Change(kind, detail, change.count + count)
                return
        self.changes.append(Change(kind, detail, count))
