"""Encoding a view as a request to Bedrock's Converse API."""

import itertools
from collections.abc import Iterator

from segue.catalog.facts import Facts, Model
from segue.core.json import Json, dumps, merge
from segue.core.messages import (
    File,
    Image,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    leading_system_messages,
)
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import get_result, rename_options, render_result

_OPTION_NAMES = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxTokens", "stop": "stopSequences"}
_CONVERSE_FIELDS = frozenset(
    """messages system inferenceConfig toolConfig guardrailConfig projectIdentifier additionalModelRequestFields
    promptVariables additionalModelResponseFieldPaths requestMetadata performanceConfig serviceTier outputConfig
    """.split()
)
"""The fields that Converse itself reads. Any other is meant for the model."""


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a Converse request. Whether it streams is said by the URL alone."""
    system = leading_system_messages(view.messages)
    messages = view.messages[len(system) :]
    choice = str(view.options.get("tool_choice", "auto"))
    # Converse has no choice of `none`, and refuses tool blocks unless it is offered tools.
    tools = () if choice == "none" else view.tools
    if not tools and any(message.role == "tool" for message in messages):
        view.note("tool", "wrote earlier tool calls and results as text")
        messages = [_write_tool_use_as_text(message) for message in messages]

    turns = _encode_turns(messages, model.facts)
    body: Json = {"messages": turns}
    if system:
        body["system"] = [{"text": message.text} for message in system]
    if model.facts.cache_marks and view.options.get("cache") and turns[-1]["role"] == "user":
        # One mark covers the conversation so far, and one covers what every session shares.
        cache_mark = {"cachePoint": {"type": "default"}}
        turns[-1]["content"].append(cache_mark)
        if system:
            body["system"].append(cache_mark)
    inference_config = rename_options(view.options, _OPTION_NAMES)
    if inference_config:
        body["inferenceConfig"] = inference_config
    if tools:
        body["toolConfig"] = _encode_tool_config(tools, choice)
    if view.schema:
        schema = {"name": "output", "schema": dumps(view.schema).decode()}
        body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": schema}}}
    return body


def nest_model_fields(body: Json) -> Json:
    """Move the fields that are meant for the model to where Converse passes them on."""
    model_fields = {name: value for name, value in body.items() if name not in _CONVERSE_FIELDS}
    if not model_fields:
        return body
    converse_fields = {name: value for name, value in body.items() if name in _CONVERSE_FIELDS}
    return merge(converse_fields, {"additionalModelRequestFields": model_fields})


def _encode_tool_config(tools: tuple[Tool, ...], choice: str) -> Json:
    config: Json = {"tools": [_encode_tool(tool) for tool in tools]}
    # Many models refuse `toolChoice` altogether, so it is left out for `auto`.
    if choice == "required":
        config["toolChoice"] = {"any": {}}
    elif choice != "auto":
        config["toolChoice"] = {"tool": {"name": choice}}
    return config


def _encode_tool(tool: Tool) -> Json:
    specification = {"name": tool.name, "inputSchema": {"json": tool.parameters}}
    if tool.description:
        specification["description"] = tool.description
    return {"toolSpec": specification}


def _write_tool_use_as_text(message: Message) -> Message:
    """Rewrite a message with its calls or its result as text, and without its reasoning."""
    if message.role == "tool":
        result = get_result(message)
        media = [part for part in result.parts if not isinstance(part, Text)]
        return Message.of("user", f"[Result of tool call {result.call_id}]\n{render_result(result)}", *media)
    parts: list[Part] = []
    for part in message.parts:
        if type(part) is ToolCall:
            parts.append(Text(f"[Tool call {part.id}: {part.name} {dumps(part.arguments).decode()}]"))
        elif type(part) is not Reasoning:
            parts.append(part)
    return message.with_parts(parts)


def _encode_turns(messages: list[Message], facts: Facts) -> list[Json]:
    """Encode messages as turns that alternate. All that is not the assistant's belongs to the user."""
    turns: list[Json] = []
    document_numbers = itertools.count(1)
    contents_with_documents: dict[int, list[Json]] = {}
    content: list[Json] = []
    previous_role = None
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if role != previous_role:
            content = []
            turns.append({"role": role, "content": content})
            previous_role = role
        for part in message.parts:
            block = _encode_part(part, facts, document_numbers)
            if block:
                content.append(block)
                if "document" in block:
                    contents_with_documents[len(turns)] = content
    for content in contents_with_documents.values():
        if not any("text" in block for block in content):  # A document on its own is refused.
            content.append({"text": "(See the document.)"})
    return turns


def _encode_part(part: Part, facts: Facts, document_numbers: Iterator[int]) -> Json | None:
    """Encode a part as a block. Return None for one that the API would refuse."""
    if type(part) is Text:
        return {"text": part.text} if part.text and not part.text.isspace() else None
    if type(part) is ToolCall:
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
    if isinstance(part, ToolResult):
        return _encode_result(part, document_numbers)
    if type(part) is Reasoning:
        return _encode_reasoning(part, facts)
    if isinstance(part, Media):
        return _encode_media(part, document_numbers)
    return part.native


def _encode_reasoning(reasoning: Reasoning, facts: Facts) -> Json | None:
    native = reasoning.native or {}
    if "redactedContent" in native:
        return {"reasoningContent": native}
    if not native and not facts.reasoning_field:  # Most models refuse reasoning without a signature.
        return None
    return {"reasoningContent": {"reasoningText": {"text": reasoning.text, **native}}}


def _encode_result(result: ToolResult, document_numbers: Iterator[int]) -> Json:
    # Only Claude and Nova are sure to take a `status`, so a failure is said in the text. Blank text is refused.
    text = render_result(result)
    content: list[Json] = [{"text": text}] if text and not text.isspace() else []
    if not isinstance(result.content, str):
        content += [_encode_media(part, document_numbers) for part in result.content if isinstance(part, Media)]
    return {"toolResult": {"toolUseId": result.call_id, "content": content or [{"text": "(no output)"}]}}


def _encode_media(media: Media, document_numbers: Iterator[int]) -> Json:
    source = {"s3Location": {"uri": media.url}} if media.url else {"bytes": media.data}
    if isinstance(media, File) and not media.media_type.startswith("video/"):
        # Names must differ within a request, and may hold only a few kinds of character.
        return {"document": {"format": "pdf", "name": f"Document {next(document_numbers)}", "source": source}}
    main_type, _, subtype = media.media_type.partition("/")
    block_type = "image" if isinstance(media, Image) else main_type
    return {block_type: {"format": subtype, "source": source}}
