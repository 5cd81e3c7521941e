"""Encoding a view as a request to Gemini's generateContent."""

from collections.abc import Sequence

from msgspec import Struct

from segue.catalog.facts import Facts, Model
from segue.core.json import Json
from segue.core.messages import (
    Media,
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
from segue.wire.encoding import encode_tools, find_wire_form, get_result, iterate_calls, rename_options

API = "gemini"

_CALLING_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_OPTION_NAMES = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_tokens": "maxOutputTokens",
    "stop": "stopSequences",
}


class _TextPart(Struct, gc=False):
    """A part of text that has no other fields."""

    text: str


_WirePart = _TextPart | Json


class _Content(Struct, gc=False):
    """An item of `contents`."""

    role: str
    parts: Sequence[_WirePart]


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a generateContent request. The model, and whether it streams, are said by the URL."""
    system = leading_system_messages(view.messages)
    body: Json = {"contents": _encode_contents(view.messages[len(system) :], view, model.facts)}
    if system:
        body["systemInstruction"] = _encode_system(system, view)
    generation_config = rename_options(view.options, _OPTION_NAMES)
    if view.schema:
        generation_config["responseMimeType"] = "application/json"
        generation_config["responseJsonSchema"] = view.schema
    if generation_config:
        body["generationConfig"] = generation_config
    if view.tools:
        body["tools"] = [{"functionDeclarations": encode_tools(view, _encode_tool)}]
    choice = view.options.get("tool_choice")
    if choice:
        body["toolConfig"] = {"functionCallingConfig": _encode_choice(choice)}
    return body


def _encode_system(system: list[Message], view: View) -> Json:
    wire_form = find_wire_form(system[0], view) if len(system) == 1 else None
    return wire_form or {"parts": [{"text": message.text} for message in system]}


def _encode_tool(tool: Tool) -> Json:
    # Unlike `parameters`, this field takes real JSON Schema.
    return {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}


def _encode_choice(choice: object) -> Json:
    if choice in _CALLING_MODES:
        return {"mode": _CALLING_MODES[choice]}
    return {"mode": "ANY", "allowedFunctionNames": [choice]}


def _encode_contents(messages: list[Message], view: View, facts: Facts) -> list[_Content]:
    """Encode messages as contents. Neighbours with the same role make one content."""
    contents: list[_Content] = []
    calls = iterate_calls(messages)
    previous_role = None
    last_parts: list[_WirePart] = []
    for message in messages:
        role = message.role
        wire_form = find_wire_form(message, view)
        parts: list[_WirePart]
        if role == "tool":
            parts = [_encode_result(get_result(message), next(calls), wire_form)]
        else:
            parts = list(wire_form) if wire_form else _encode_parts(message.parts)
        if role == "assistant" and facts.signature_filler:
            _sign_first_call(parts, facts.signature_filler)
        if role == previous_role:
            last_parts += parts
            contents[-1].parts = last_parts
        else:
            contents.append(_Content("model" if role == "assistant" else "user", tuple(parts)))
            previous_role = role
            last_parts = parts
    return contents


def _sign_first_call(parts: list[_WirePart], filler: str) -> None:
    """Give a turn's first call the filler as its signature, if it has none. Gemini 3 refuses it unsigned."""
    for part in parts:
        if type(part) is dict and "functionCall" in part:
            if "thoughtSignature" not in part:
                parts[parts.index(part)] = {**part, "thoughtSignature": filler}  # A copy, as the part may be shared.
            return


def _encode_parts(parts: tuple[Part, ...]) -> list[_WirePart]:
    encoded: list[_WirePart] = []
    for part in parts:
        if type(part) is Text:
            encoded.append({"text": part.text, **part.native} if part.native else _TextPart(part.text))
        elif type(part) is ToolCall:
            encoded.append(_encode_call(part))
        elif type(part) is Reasoning:
            encoded.append({"text": part.text, "thought": True, **(part.native or {})})
        elif type(part) is Opaque:
            encoded.append(part.native)
        elif isinstance(part, Media):
            encoded.append(_encode_media(part))
    return encoded


def _encode_call(call: ToolCall) -> Json:
    function_call = {"name": call.name, "args": call.arguments}
    part = {"functionCall": function_call}
    if call.native:
        part |= call.native
        # An id goes back only where Gemini gave one: older models on Vertex refuse the field.
        if "id" in part:
            function_call["id"] = part.pop("id")
    return part


def _encode_media(media: Media) -> Json:
    if not media.url:
        return {"inlineData": {"mimeType": media.media_type, "data": media.data}, **(media.native or {})}
    file_data = {"fileUri": media.url}
    if media.media_type:
        file_data["mimeType"] = media.media_type
    return {"fileData": file_data}


def _encode_result(result: ToolResult, call: ToolCall, wire_form: Json | None) -> Json:
    """Encode the result of `call`, or copy it as the caller wrote it. It has an id only if Gemini gave the call one."""
    if wire_form:
        response = {name: value for name, value in wire_form["functionResponse"].items() if name != "id"}
        part = {**wire_form, "functionResponse": response}
    else:
        response = _build_function_response(result, call.name)
        part = {"functionResponse": response}
    if call.native and "id" in call.native:
        response["id"] = call.native["id"]
    return part


def _build_function_response(result: ToolResult, name: str) -> Json:
    # The output is always text: Gemini 3 takes a `$ref` key in a structured response for a reference to a part.
    field = "error" if result.is_error else "output"
    if isinstance(result.content, str):
        return {"name": name, "response": {field: result.content}}
    texts = [part.text for part in result.content if isinstance(part, Text)]
    response: Json = {"name": name, "response": {field: texts if len(texts) > 1 else result.text}}
    media = [_encode_media(part) for part in result.content if isinstance(part, Media)]
    if media:
        response["parts"] = media
    return response
