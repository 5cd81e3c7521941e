"""A view as a generateContent request."""

from collections.abc import Iterator

from msgspec import Raw

from segue.catalog.facts import Facts, Model
from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, Opaque, Part, Reasoning, Text, ToolCall, leading_system_messages
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import as_written, rename_options, result_of

API = "gemini"
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_NAMES = {"temperature": "temperature", "top_p": "topP", "max_tokens": "maxOutputTokens", "stop": "stopSequences"}


def encode(view: View, model: Model, stream: bool) -> Json:
    system = leading_system_messages(view.messages)
    body: Json = {"contents": _contents(view.messages[len(system) :], view, model.facts)}
    if system:
        written = as_written(system[0], view) if len(system) == 1 else None
        body["systemInstruction"] = written or {"parts": [{"text": message.text} for message in system]}
    config = rename_options(view.options, _NAMES)
    if view.schema:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": view.schema}
    if config:
        body["generationConfig"] = config
    if view.tools:
        body["tools"] = [{"functionDeclarations": [_tool(tool, view) for tool in view.tools]}]
    if choice := view.options.get("tool_choice"):
        named = {"mode": "ANY", "allowedFunctionNames": [choice]}
        body["toolConfig"] = {"functionCallingConfig": {"mode": _MODES[choice]} if choice in _MODES else named}
    return body


def _tool(tool: Tool, view: View) -> Raw:
    # Unlike `parameters`, this field takes real JSON Schema.
    wire = {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
    return Raw(dumps(as_written(tool, view) or wire))


def _contents(messages: list[Message], view: View, facts: Facts) -> list[Json]:
    contents: list[Json] = []
    parts: list[Json] = []
    calls: Iterator[ToolCall] = iter(())
    role = ""
    for message in messages:
        if message.role != role:
            role, parts = message.role, []
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        if role == "tool":
            parts.append(_response(message, next(calls), view))
        else:
            parts += _parts(message, view, facts)
            calls = iter(message.tool_calls)
    return contents


def _parts(message: Message, view: View, facts: Facts) -> list[Json]:
    parts = [dict(part) for part in as_written(message, view) or ()] or [_part(part) for part in message.parts]
    if (
        facts.signature_filler
        and message.tool_calls
        and (first := next((part for part in parts if "functionCall" in part), None))
    ):
        first.setdefault("thoughtSignature", facts.signature_filler)
    return parts


def _part(part: Part) -> Json:
    if isinstance(part, Opaque):
        return part.native
    native = dict(getattr(part, "native", None) or {})
    if isinstance(part, Text):
        return {"text": part.text} | native
    if isinstance(part, Reasoning):
        return {"text": part.text, "thought": True} | native
    if isinstance(part, ToolCall):
        # An id goes back only where Gemini gave one: older models on Vertex refuse the field.
        call = {"name": part.name, "args": part.arguments} | ({"id": native.pop("id")} if "id" in native else {})
        return {"functionCall": call} | native
    assert isinstance(part, Media)
    if part.url:
        return {"fileData": {"fileUri": part.url} | ({"mimeType": part.media_type} if part.media_type else {})}
    return {"inlineData": {"mimeType": part.media_type, "data": part.data}} | native


def _response(message: Message, call: ToolCall, view: View) -> Json:
    result = result_of(message)
    if written := as_written(message, view):
        given = {key: value for key, value in written["functionResponse"].items() if key != "id"}
        given |= {"id": call.native["id"]} if call.native and "id" in call.native else {}
        return dict(written, functionResponse=given)
    # Always text: Gemini 3 takes a `$ref` key in a structured response for a reference to a part.
    texts = [part.text for part in result.parts if isinstance(part, Text)]
    output = texts if len(texts) > 1 else result.text
    response: Json = {"name": call.name, "response": {"error" if result.is_error else "output": output}}
    if call.native and "id" in call.native:
        response["id"] = call.native["id"]
    if media := [_part(part) for part in result.parts if not isinstance(part, Text)]:
        response["parts"] = media
    return {"functionResponse": response}
