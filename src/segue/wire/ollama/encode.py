"""Encoding a view as a request to Ollama's /api/chat."""

from segue.catalog.facts import Model
from segue.core.json import Json
from segue.core.messages import Image, Message, Reasoning, Text, ToolCall
from segue.core.views import View
from segue.wire.encoding import encode_function_tool, get_result, iterate_calls, rename_options, render_result

_OPTION_NAMES = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "num_predict", "stop": "stop"}


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a request to /api/chat."""
    options = rename_options(view.options, _OPTION_NAMES)
    if model.facts.window:
        options["num_ctx"] = model.facts.window
    body: Json = {
        "model": model.id,
        "messages": _encode_messages(view.messages),
        "stream": stream,
        "truncate": False,  # Otherwise Ollama drops old messages to make room.
        "shift": False,  # Otherwise it drops the start of the prompt while it generates.
        "options": options,
    }
    if view.tools and view.options.get("tool_choice") != "none":  # There is no field for a choice.
        body["tools"] = [encode_function_tool(tool) for tool in view.tools]
    if view.schema:
        body["format"] = view.schema
    return body


def _encode_messages(messages: list[Message]) -> list[Json]:
    calls = iterate_calls(messages)
    encoded = []
    for message in messages:
        if message.role == "tool":
            encoded.append(_encode_result(message, next(calls)))
        else:
            encoded.append(_encode_message(message))
    return encoded


def _encode_message(message: Message) -> Json:
    """Encode a message that is not a result. Each kind of part has a field of its own, which is left out if empty."""
    texts = []
    thinking = ""
    images = []
    calls = []
    for part in message.parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is ToolCall:
            calls.append({"id": part.id, "function": {"name": part.name, "arguments": part.arguments}})
        elif type(part) is Reasoning:
            thinking += part.text
        elif type(part) is Image:
            images.append(part.data)
    separator = "" if message.role == "assistant" else "\n\n"
    encoded: Json = {"role": message.role, "content": separator.join(texts)}
    if thinking:
        encoded["thinking"] = thinking
    if images:
        encoded["images"] = images
    if calls:
        encoded["tool_calls"] = calls
    return encoded


def _encode_result(message: Message, call: ToolCall) -> Json:
    content = render_result(get_result(message))
    return {"role": "tool", "content": content, "tool_name": call.name, "tool_call_id": call.id}
