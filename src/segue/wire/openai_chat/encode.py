"""Encoding a view as a Chat Completions request, in the dialect of one model."""

from segue.catalog.facts import Facts, Model
from segue.core.json import Json, dumps
from segue.core.messages import Audio, File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from segue.core.views import View
from segue.wire.encoding import (
    CHOICE_MODES,
    encode_audio,
    encode_data_url,
    encode_function_tool,
    encode_tools,
    get_result,
    rename_options,
    render_result,
    should_mark_cache,
)

API = "openai-chat"

_OPTION_NAMES = {"temperature": "temperature", "top_p": "top_p", "stop": "stop"}


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a Chat Completions request."""
    facts = model.facts
    options = view.options
    body: Json = {"model": model.id, "messages": _encode_messages(view, facts)}
    body |= rename_options(options, _OPTION_NAMES)
    if "max_tokens" in options:
        body[facts.max_tokens_field] = options["max_tokens"]
    if view.tools:
        body["tools"] = encode_tools(view, encode_function_tool)
    choice = options.get("tool_choice")
    if choice:
        body["tool_choice"] = choice if choice in CHOICE_MODES else {"type": "function", "function": {"name": choice}}
    if view.schema:
        schema = {"name": "output", "schema": view.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if facts.cache_marks and should_mark_cache(view, API):
        body["cache_control"] = {"type": "ephemeral"}  # This is how OpenRouter is asked for Claude's cache.
    if stream:
        body["stream"] = True
        if facts.stream_usage:
            body["stream_options"] = {"include_usage": True}
    return body


def _encode_messages(view: View, facts: Facts) -> list[Json]:
    reasoning_filler = facts.reasoning_filler if view.thinking else None
    encoded = []
    for message in view.messages:
        original = view.find_original(message)
        if original and original.wire and (original.unknown_names or _takes_any_dialect(message, facts)):
            encoded.append(_adapt_wire_form(original.wire, message, facts, reasoning_filler))
        elif message.role == "assistant":
            encoded.append(_encode_assistant_message(message, facts, reasoning_filler))
        elif message.role == "tool":
            result = get_result(message)
            encoded.append({"role": "tool", "tool_call_id": result.call_id, "content": render_result(result)})
        else:
            encoded.append({"role": message.role, "content": _encode_content(message.parts)})
    return encoded


def _takes_any_dialect(message: Message, facts: Facts) -> bool:
    """Tell whether a message may go as the caller wrote it, even though Segue's own form would lose nothing.

    Dialects differ, so a model that the catalogue lists gets its own dialect unless it is known to take the others.
    """
    if facts.window is None:
        return True
    if message.role == "system":
        return facts.system == "anywhere"
    return message.role == "user" and (facts.vision or facts.audio)


def _adapt_wire_form(wire_form: Json, message: Message, facts: Facts, reasoning_filler: str | None) -> Json:
    """Return a message as the caller wrote it, with only the changes that the model needs."""
    if message.role == "tool":
        return wire_form | {"tool_call_id": get_result(message).call_id}  # A repair may have changed the id.
    if message.role != "assistant":
        # The caller may have written `developer`, which not every server knows.
        return wire_form if facts.system == "anywhere" else wire_form | {"role": message.role}
    is_unlisted = facts.window is None
    if is_unlisted and any(type(part) is Reasoning for part in message.parts):
        return wire_form
    # Each dialect refuses the reasoning fields of the others.
    callers_fields = {name: value for name, value in wire_form.items() if not name.startswith("reasoning")}
    own_fields = _encode_assistant_message(message, facts, reasoning_filler)
    return own_fields | callers_fields if is_unlisted else callers_fields | own_fields


def _encode_assistant_message(message: Message, facts: Facts, reasoning_filler: str | None) -> Json:
    """Encode the assistant's text and calls, and its reasoning in the place where the model's dialect has it."""
    encoded: Json = {"role": "assistant"}
    text = ""
    reasoning = ""
    calls = []
    for part in message.parts:
        if type(part) is Text:
            text += part.text
        elif type(part) is ToolCall:
            calls.append(_encode_call(part))
        elif type(part) is Reasoning:
            reasoning += part.text
            encoded |= part.native or {}

    content: str | list[Json] = text
    field = facts.reasoning_field
    if field in ("reasoning", "reasoning_content"):
        value = reasoning or reasoning_filler
        if value is not None and "reasoning_details" not in encoded:
            encoded[field] = value
    elif reasoning and field == "tags":
        content = f"<think>{reasoning}</think>\n\n{text}"
    elif reasoning and field == "content":
        content = _encode_thinking_chunks(reasoning, text)

    if calls:
        encoded["tool_calls"] = calls
        encoded["content"] = content or None
    else:
        encoded["content"] = content
    return encoded


def _encode_thinking_chunks(reasoning: str, text: str) -> list[Json]:
    """Encode reasoning and an answer as the list of chunks that Mistral takes."""
    chunks: list[Json] = [{"type": "thinking", "thinking": [{"type": "text", "text": reasoning}]}]
    if text:
        chunks.append({"type": "text", "text": text})
    return chunks


def _encode_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
    encoded = {"id": call.id, "type": "function", "function": function}
    if call.native:
        encoded |= call.native
    return encoded


def _encode_content(parts: tuple[Part, ...]) -> str | list[Json]:
    """Encode the content of a user or system message. Many servers take only a string where there is no media."""
    texts = []
    for part in parts:
        if type(part) is not Text:
            return list(map(_encode_part, parts))
        texts.append(part.text)
    return "\n\n".join(texts)


def _encode_part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": encode_data_url(part)}}
    if isinstance(part, Audio):
        return encode_audio(part)
    if isinstance(part, File):
        return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": encode_data_url(part)}}
    return part.native if isinstance(part, Opaque) else {}
