"""Collecting the pieces of a request while a format's parser reads it.

The builder also decides which messages and tools get an `Original`. A parser gives it the caller's JSON only where the
format's encoder would write something else. The builder adds the cases in which a repair would rewrite the content.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Media, Message, Origin, Part, Reasoning, Text, ToolResult
from segue.core.passthrough import Original, Passthrough
from segue.core.tools import Tool
from segue.gateway.formats.fields import require_string
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_envelope import restore_message

UNREADABLE_PART = Text("[Omitted: a part that this model cannot read.]")
"""Takes the place of a part of a tool result that is neither text nor media."""

_THINK_TAG_RANGE = 40
"""The repairs look for a think tag in so many characters at the start of an assistant's text."""
_PLAIN_SCHEMA_KEYWORDS = frozenset("type properties required additionalProperties title description $schema".split())
"""The top-level keywords of a tool's schema that give the repairs no reason to rewrite it."""


class RequestBuilder(Struct, kw_only=True):
    """A request that is being parsed. `ParsedRequest` and `Passthrough` describe the fields."""

    api: str
    model: str = ""
    messages: list[Message] = []
    tools: list[Tool] = []
    options: Json = {}
    schema: Json | None = None

    provider_tools: list[Json] = []
    originals: list[Original] = []
    reasoning: Json = {}
    output: Json = {}
    tool_choice: Json = {}
    max_tokens_field: str = ""
    managed_fields: Json = {}
    untranslatable: list[str] = []
    references: list[str] = []
    dropped: list[str] = []

    def take_options(self, fields: Json, option_by_field: Mapping[str, str]) -> None:
        """Move fields out of `fields` and into the options, under Segue's names."""
        for field, option in option_by_field.items():
            if field in fields:
                self.options[option] = fields.pop(field)

    def add_system_prompt(self, texts: Iterable[str], wire: object, unknown_names: Sequence[str] = ()) -> None:
        """Add the content of a format's own system field as one message, unless it is blank."""
        text = "\n\n".join(texts)
        if not text or text.isspace():
            return
        message = Message("system", (Text(text),))
        self.messages.append(message)
        self.originals.append(Original(message, wire, tuple(unknown_names)))

    def add_text(self, role: Any, text: str) -> None:
        """Add a message that is one text, and that the format's encoder writes as the caller did."""
        message = Message(role, (Text(text),))
        self.messages.append(message)
        if role == "assistant" and "<th" in text[:_THINK_TAG_RANGE]:
            self.originals.append(Original(message, None))

    def add_message(
        self,
        role: Any,
        parts: Sequence[Part],
        wire: object = None,
        unknown_names: Sequence[str] = (),
        other_fields: Json | None = None,
    ) -> None:
        """Add a message. `wire` is the caller's JSON, or None if the format's encoder would write the same."""
        origin = None
        needs_original = wire is not None
        for part in parts:
            if type(part) is Reasoning or (type(part) is not ToolResult and part.native):  # type: ignore[union-attr]
                # Nothing says which model signed this. Only the format is known.
                origin = Origin("", "", "", self.api)
            if not needs_original:
                needs_original = _repairs_might_rewrite(part)

        message = Message(role, tuple(parts), origin)
        self.messages.append(message)
        if needs_original or unknown_names:
            self.originals.append(Original(message, wire, tuple(unknown_names), other_fields))

    def add_restored_message(
        self, envelopes: Sequence[str], parts: Sequence[Part], unknown_names: Sequence[str] = ()
    ) -> None:
        """Add an assistant message that came with reasoning envelopes.

        The caller's JSON is not kept, because no provider can read an envelope.
        """
        message = restore_message(envelopes, parts, self.api)
        self.messages.append(message)
        if unknown_names or any(map(_repairs_might_rewrite, message.parts)):
            self.originals.append(Original(message, None, tuple(unknown_names)))

    def add_tool_result(self, result: ToolResult, wire: object = None, unknown_names: Sequence[str] = ()) -> None:
        """Add a tool message. `wire` is the caller's JSON, or None if the format's encoder would write the same."""
        message = Message("tool", (result,))
        self.messages.append(message)
        if wire is not None:
            self.originals.append(Original(message, wire, tuple(unknown_names)))

    def add_tool(
        self, name: object, description: object, parameters: object, wire: Json | None, unknown_names: Sequence[str]
    ) -> Tool:
        """Add a tool. `wire` is the caller's JSON, or None if the format's encoder would write the same."""
        schema = parameters if type(parameters) is dict else msgspec.convert(parameters or {}, dict)
        tool = Tool(require_string(name), require_string(description or ""), schema)
        self.tools.append(tool)
        if wire is not None or not _is_plain_schema(schema):
            self.originals.append(Original(tool, wire, tuple(unknown_names)))
        return tool

    def build(self, unknown_fields: Json, stream: bool = False, include_usage: bool = False) -> ParsedRequest:
        """Finish the request. `unknown_fields` are the fields of the body that the parser has not used."""
        unknown_names = {name: None for original in self.originals for name in original.unknown_names}
        passthrough = Passthrough(
            api=self.api,
            model=self.model,
            fields=unknown_fields,
            provider_tools=tuple(self.provider_tools),
            originals=tuple(self.originals),
            unknown_names=tuple(unknown_names),
            reasoning=self.reasoning,
            output=self.output,
            tool_choice=self.tool_choice,
            max_tokens_field=self.max_tokens_field,
            managed_fields=self.managed_fields,
            untranslatable=tuple(self.untranslatable),
            references=tuple(self.references),
            dropped=tuple(self.dropped),
        )
        return ParsedRequest(
            messages=self.messages,
            tools=self.tools,
            options=self.options,
            schema=self.schema,
            passthrough=passthrough,
            stream=stream,
            include_usage=include_usage,
        )


def _repairs_might_rewrite(part: Part) -> bool:
    """Tell whether a repair might change a part. It leaves think tags and media alone in a message with an original."""
    if type(part) is Text:
        return "<th" in part.text[:_THINK_TAG_RANGE]
    return isinstance(part, Media)


def _is_plain_schema(schema: Json) -> bool:
    """Tell whether a tool's schema is a simple object, which the repairs leave as it is."""
    return schema.get("type") == "object" and "properties" in schema and schema.keys() <= _PLAIN_SCHEMA_KEYWORDS
