"""Encoding a view as a request to OpenAI's Responses API."""

from msgspec import Struct
from msgspec.structs import asdict

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.messages import Audio, File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from segue.core.views import View
from segue.wire.encoding import (
    CHOICE_MODES,
    define_function,
    encode_audio,
    encode_data_url,
    find_wire_form,
    get_result,
    iterate_calls,
    rename_options,
    render_result,
)
from segue.wire.openai_responses.calls import CUSTOM_TOOL_CALL

API = "openai-responses"

_OPTION_NAMES = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"}


class _OutputText(Struct, gc=False, tag_field="type", tag="output_text"):
    """The content of an `_OutputMessage`."""

    text: str
    annotations: tuple[()] = ()


class _OutputMessage(Struct, gc=False, tag_field="type", tag="message"):
    """An item for a text that the assistant wrote."""

    content: tuple[_OutputText]
    role: str = "assistant"
    status: str = "completed"


_Item = _OutputMessage | Json


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a Responses request. It holds the whole conversation, and asks OpenAI to store nothing."""
    body: Json = {"model": model.id, "store": False}
    messages = view.messages
    first_wire_form = find_wire_form(messages[0], view)
    if isinstance(first_wire_form, str):  # Only the caller's `instructions` were written as a bare string.
        body["instructions"] = first_wire_form
        messages = messages[1:]
    body["input"] = _encode_items(messages, view)
    body |= rename_options(view.options, _OPTION_NAMES)
    if model.facts.reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    if view.tools:
        body["tools"] = _encode_tools(view)
    choice = view.options.get("tool_choice")
    if choice:
        body["tool_choice"] = choice if choice in CHOICE_MODES else {"type": "function", "name": choice}
    if view.schema:
        body["text"] = {"format": {"type": "json_schema", "name": "output", "schema": view.schema, "strict": True}}
    if stream:
        body["stream"] = True
    return body


def _encode_tools(view: View) -> list[Json]:
    tools = []
    for tool in view.tools:
        wire_form = find_wire_form(tool, view)
        if wire_form is None:
            # Unless told otherwise, Responses makes a schema strict, and with that every optional parameter required.
            tools.append({"type": "function", **define_function(tool), "strict": False})
        elif wire_form:  # The first tool of a namespace holds the whole namespace, and the others are empty.
            tools.append(wire_form)
    return tools


def _encode_items(messages: list[Message], view: View) -> list[_Item]:
    """Encode messages as input items. An assistant message becomes one item for each of its parts."""
    items: list[_Item] = []
    calls = iterate_calls(messages)
    for message in messages:
        wire_form = find_wire_form(message, view)
        if message.role == "tool":
            items.append(_encode_result(get_result(message), next(calls), wire_form))
        elif wire_form:
            items += wire_form
        elif message.role == "assistant":
            items += _encode_output_items(message)
        else:
            items.append({"role": message.role, "content": _encode_content(message.parts)})
    return items


def _encode_result(result: ToolResult, call: ToolCall, wire_form: Json | None) -> Json:
    """Encode the result of `call`, or copy it as the caller wrote it. Its type follows from the type of the call."""
    item: Json
    if wire_form:
        item = dict(wire_form)
    elif isinstance(result.content, str) or all(isinstance(part, Text) for part in result.content):
        item = {"output": render_result(result)}
    else:
        item = {"output": list(map(_encode_input_part, result.content))}
    call_type = call.native.get("type", "function_call") if call.native else "function_call"
    item["type"] = f"{call_type}_output"
    item["call_id"] = result.call_id
    return item


def _encode_output_items(message: Message) -> list[_Item]:
    """Encode an assistant message as the items that the model would have put out. There is always at least one."""
    items: list[_Item] = []
    for part in message.parts:
        item = _encode_output_text(part) if type(part) is Text else _encode_output_part(part)
        if item:
            items.append(item)
    # Reasoning is refused without the item that it led to.
    while items and isinstance(items[-1], dict) and items[-1].get("type") == "reasoning":
        items.pop()
    return items or [_encode_output_text(Text(""))]


def _encode_output_text(text: Text) -> _Item:
    item = _OutputMessage((_OutputText(text.text),))
    return {"type": "message", **asdict(item), **text.native} if text.native else item


def _encode_output_part(part: Part) -> Json | None:
    """Encode a part of an assistant message that is not text. Return None for one that cannot be sent back."""
    if isinstance(part, ToolCall):
        return _encode_call(part)
    if isinstance(part, Reasoning):
        return _encode_reasoning(part.native or {})
    if isinstance(part, Image) and part.native:
        return part.native | {"result": part.data}
    return part.native if isinstance(part, Opaque) else None


def _encode_call(call: ToolCall) -> Json:
    if call.native and call.native.get("type") == CUSTOM_TOOL_CALL:
        return {"call_id": call.id, "name": call.name, "input": call.arguments.get("input", ""), **call.native}
    arguments = dumps(call.arguments).decode()
    item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
    if call.native:
        item |= call.native
    return item


def _encode_reasoning(native: Json) -> Json | None:
    if native.get("encrypted_content"):
        return native
    # Open models send their reasoning as plain content. Nothing is stored, so its id would not be found.
    if native.get("content"):
        return {name: value for name, value in native.items() if name != "id"}
    return None


def _encode_content(parts: tuple[Part, ...]) -> str | list[Json]:
    """Encode the content of a user or system message: a string for a single text, and otherwise a list."""
    if len(parts) == 1 and type(parts[0]) is Text:
        return parts[0].text
    return list(map(_encode_input_part, parts))


def _encode_input_part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": encode_data_url(part), "detail": "auto"}
    if isinstance(part, Audio):
        return encode_audio(part)
    if isinstance(part, File):
        if part.url:
            return {"type": "input_file", "file_url": part.url}
        return {"type": "input_file", "filename": part.name or "file.pdf", "file_data": encode_data_url(part)}
    return part.native if isinstance(part, Opaque) else {}
