"""A view as a Converse request."""

import itertools
from collections.abc import Iterator

from segue.catalog.facts import Facts, Model
from segue.core.json import Json, dumps, merge
from segue.core.messages import (
    File,
    Image,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    leading_system_messages,
)
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import rename_options, result_of, result_text

_MARK = {"cachePoint": {"type": "default"}}
_NAMES = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxTokens", "stop": "stopSequences"}
_CHOICES: dict[str, Json] = {"auto": {"auto": {}}, "required": {"any": {}}}
_OWN = """messages system inferenceConfig toolConfig guardrailConfig projectIdentifier additionalModelRequestFields
promptVariables additionalModelResponseFieldPaths requestMetadata performanceConfig serviceTier outputConfig""".split()


def encode(view: View, model: Model, stream: bool) -> Json:
    system = leading_system_messages(view.messages)
    messages = view.messages[len(system) :]
    choice = str(view.options.get("tool_choice", "auto"))
    tools = () if choice == "none" else view.tools
    # Converse has no choice of `none`, and refuses tool blocks unless it is offered tools.
    if not tools and any(message.tool_calls for message in messages):
        view.note("tool", "wrote earlier tool calls and results as text")
        messages = [_as_text(message) for message in messages]
    turns = _turns(messages, model.facts)
    body: Json = {"messages": turns}
    if system:
        body["system"] = [{"text": message.text} for message in system]
    if model.facts.cache_marks and view.options.get("cache") and turns[-1]["role"] == "user":
        # One mark for what every session shares, one for the conversation so far.
        turns[-1]["content"].append(_MARK)
        body.get("system", []).append(_MARK)
    if config := rename_options(view.options, _NAMES):
        body["inferenceConfig"] = config
    if tools:
        body["toolConfig"] = {"tools": [_tool(tool) for tool in tools]}
        if choice != "auto":  # Many models refuse the field altogether.
            body["toolConfig"]["toolChoice"] = _CHOICES.get(choice, {"tool": {"name": choice}})
    if view.schema:
        schema = {"name": "output", "schema": dumps(view.schema).decode()}
        body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
    return body


def nest(body: Json) -> Json:
    """Move the fields that are the model's, not Converse's, to where they are passed on."""
    theirs = {name: value for name, value in body.items() if name not in _OWN}
    ours = {name: value for name, value in body.items() if name in _OWN}
    return merge(ours, {"additionalModelRequestFields": theirs}) if theirs else body


def _tool(tool: Tool) -> Json:
    spec = {"name": tool.name, "inputSchema": {"json": tool.parameters}}
    return {"toolSpec": spec | ({"description": tool.description} if tool.description else {})}


def _as_text(message: Message) -> Message:
    if message.role == "tool":
        result = result_of(message)
        media = [part for part in result.parts if not isinstance(part, Text)]
        return Message.of("user", f"[Result of tool call {result.call_id}]\n{result_text(result)}", *media)
    return message.with_parts(
        [
            Text(f"[Tool call {p.id}: {p.name} {dumps(p.arguments).decode()}]") if type(p) is ToolCall else p
            for p in message.parts
            if type(p) is not Reasoning
        ]
    )


def _turns(messages: list[Message], facts: Facts) -> list[Json]:
    turns, documents = [], itertools.count(1)
    for spoken, run in itertools.groupby(messages, lambda message: message.role == "assistant"):
        content = [block for message in run for part in message.parts if (block := _block(part, facts, documents))]
        kinds = {kind for block in content for kind in block}
        if "document" in kinds and "text" not in kinds:  # A document on its own is refused.
            content.append({"text": "(See the document.)"})
        turns.append({"role": "assistant" if spoken else "user", "content": content})
    return turns


def _block(part: Part, facts: Facts, documents: Iterator[int]) -> Json | None:
    if isinstance(part, Text):
        return {"text": part.text} if part.text.strip() else None
    if isinstance(part, Reasoning):
        if part.native and "redactedContent" in part.native:
            return {"reasoningContent": part.native}
        wanted = part.native or facts.reasoning_field  # Most models refuse reasoning without a signature.
        return {"reasoningContent": {"reasoningText": {"text": part.text} | (part.native or {})}} if wanted else None
    if isinstance(part, ToolCall):
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
    if isinstance(part, ToolResult):
        # Only Claude and Nova are sure to take a `status`, and blank text is refused.
        text = result_text(part)
        media = [_block(inner, facts, documents) for inner in part.parts if not isinstance(inner, Text)]
        content = [{"text": text}, *media] if text.strip() else media or [{"text": "(no output)"}]
        return {"toolResult": {"toolUseId": part.call_id, "content": content}}
    if isinstance(part, Opaque):
        return part.native
    source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
    if isinstance(part, File) and not part.media_type.startswith("video/"):
        # Names must differ within a request, and may hold few kinds of character.
        return {"document": {"format": "pdf", "name": f"Document {next(documents)}", "source": source}}
    kind, _, format = part.media_type.partition("/")
    return {"image" if isinstance(part, Image) else kind: {"format": format, "source": source}}
