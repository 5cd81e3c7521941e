"""A caller's generateContent request. Google takes each field's name in camel case or in snake case."""

import base64
import itertools
import re
from typing import Any

from segue.core.errors import InputError
from segue.core.json import Json
from segue.core.messages import Media, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult, make_media
from segue.core.passthrough import Original, Passthrough
from segue.gateway.formats.parsing import (
    ParsedRequest,
    Source,
    attach_source,
    level_for,
    level_of,
    message_from,
    only_one,
    opened,
    rest,
    system_from,
    take,
    text,
    tool_from,
)
from segue.gateway.formats.reasoning_envelope import is_carrier
from segue.wire.gemini.encode import API

_OUTPUT = ("responseMimeType", "responseSchema", "responseJsonSchema")
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def accept(data: bytes) -> ParsedRequest:
    """The request in a body. The model, and whether to stream, are in the URL."""
    body = _camel(opened(data))
    body = _camel(body.get("generateContentRequest", body))  # So it comes to be counted.
    body.pop("model", None)
    accepted = ParsedRequest(passed=(passed := Passthrough(api=API)))
    if system := body.pop("systemInstruction", None):
        accepted.messages = system_from(
            accepted.originals, [part["text"] for part in _listed(system["parts"])], Source(system)
        )
    accepted.messages += _messages(_listed(body.pop("contents")), accepted.originals)
    for group in map(_camel, _listed(body.pop("tools", []))):
        for wire in group.pop("functionDeclarations", ()):
            fields = _camel(wire)
            schema = fields.get("parametersJsonSchema") or _json_schema(fields.get("parameters") or {})
            unknown = rest(fields, "name", "description", "parameters", "parametersJsonSchema")
            source = Source(wire, tuple(unknown))
            accepted.tools.append(tool_from(accepted.originals, source, wire["name"], wire.get("description"), schema))
        passed.provider_tools = [*passed.provider_tools, *([group] if group else [])]
    passed.references = ["cachedContent"] if "cachedContent" in body else []
    left = {
        "toolConfig": _choice(_camel(body.pop("toolConfig", {})), accepted),
        "generationConfig": _settings(_camel(body.pop("generationConfig", {})), accepted),
    }
    passed.fields = body | {name: fields for name, fields in left.items() if fields}
    return accepted


def _camel(wire: Json) -> Json:
    return {
        re.sub("_([a-z])", lambda found: found[1].upper(), name) if "_" in name else name: value
        for name, value in wire.items()
        if value is not None
    }


def _listed(value: Any) -> list[Json]:
    return [value] if isinstance(value, dict) else list(value)


def _choice(config: Json, accepted: ParsedRequest) -> Json:
    if calling := _camel(config.pop("functionCallingConfig", {})):
        mode, names = calling.get("mode", "").upper(), calling.get("allowedFunctionNames", ())
        choice = (
            names[0] if mode == "ANY" and len(names) == 1 else {"ANY": "required", "NONE": "none"}.get(mode, "auto")
        )
        accepted.options["tool_choice"] = choice
        accepted.passed.tool_choice = {"toolConfig": {"functionCallingConfig": calling}}
        accepted.passed.untranslatable = [
            *accepted.passed.untranslatable,
            *(["allowedFunctionNames"] if names and choice not in names else []),
        ]
    return config


def _settings(config: Json, accepted: ParsedRequest) -> Json:
    passed, options = accepted.passed, accepted.options
    only_one(config.get("candidateCount"), "candidateCount")
    options |= take(config, temperature="temperature", top_p="topP", max_tokens="maxOutputTokens", stop="stopSequences")
    if thinking := _camel(config.pop("thinkingConfig", {})):
        passed.reasoning = {"generationConfig": {"thinkingConfig": thinking}}
        budget = thinking.get("thinkingBudget")
        options["reasoning"] = level_of(thinking.get("thinkingLevel")) if budget is None else level_for(budget)
    if config.get("responseMimeType") == "application/json":
        output = {name: config.pop(name) for name in _OUTPUT if name in config}
        passed.output = {"generationConfig": output}
        accepted.schema = dict(output.get("responseJsonSchema") or _json_schema(output.get("responseSchema", {})))
    return config


def _json_schema(schema: Json) -> Json:
    """Google's subset of OpenAPI as JSON Schema."""
    out = _camel(schema)
    out.pop("propertyOrdering", None)
    if "type" in out:
        out["type"] = [out["type"].lower(), "null"] if out.pop("nullable", False) else out["type"].lower()
    if "properties" in out:
        out["properties"] = {name: _json_schema(inner) for name, inner in out["properties"].items()}
    if "items" in out:
        out["items"] = _json_schema(out["items"])
    if "anyOf" in out:
        out["anyOf"] = [_json_schema(inner) for inner in out["anyOf"]]
    return out | {name: int(out[name]) for name in _COUNTS if name in out}


def _messages(contents: list[Json], originals: list[Original]) -> list[Message]:
    """Neighbouring turns of the model are one message: the SDK keeps each chunk of a stream as a turn."""
    messages: list[Message] = []
    waiting: dict[str, dict[str, None]] = {}
    numbers = itertools.count(1)
    for by_model, run in itertools.groupby(contents, lambda content: content.get("role") == "model"):
        turns = [[_camel(part) for part in _listed(content.get("parts") or [])] for content in run]
        if by_model:
            turns, waiting = [_joined([part for turn in turns for part in turn])], {}
        for turn in turns:
            messages += [_result(wire, waiting, originals) for wire in turn if "functionResponse" in wire]
            if others := [wire for wire in turn if "functionResponse" not in wire]:
                unknown: list[str] = []
                parts = [_part(wire, unknown, numbers) for wire in others]
                for part in parts:
                    if isinstance(part, ToolCall):
                        waiting.setdefault(part.name, {})[part.id] = None
                carriers = [seal for wire in others if is_carrier(seal := wire.get("thoughtSignature"))]
                source = Source(others, tuple(unknown))
                messages.append(
                    message_from(API, originals, "assistant" if by_model else "user", parts, source, carriers)
                )
    return messages


def _joined(parts: list[Json]) -> list[Json]:
    """Each run of plain text as one part. Other formats would set the pieces apart, and drop those that are blank."""
    joined: list[Json] = []
    for plain, group in itertools.groupby(parts, lambda part: part.keys() == {"text"}):
        run = list(group)
        joined += [{"text": "".join([part["text"] for part in run])}] if plain else run
    return joined


def _result(wire: Json, waiting: dict[str, dict[str, None]], originals: list[Original]) -> Message:
    """A response answers the call with its id, or else the first waiting one of its name, which may be a session's."""
    response = _camel(wire["functionResponse"])
    ids = waiting.get(response["name"], {})
    named = response.get("id") in ids or (not ids and response.get("id"))
    id = text(response["id"] if named else next(iter(ids), response["name"]))
    ids.pop(id, None)
    given = response.get("response", {})
    unknown = rest(response, "id", "name", "response", "parts")
    value = next(iter(given.values())) if list(given) in (["output"], ["result"], ["error"]) else given
    files = [_part(_camel(inner), unknown, itertools.count()) for inner in response.get("parts", ())]
    said = ToolResult(id, value).text
    content: Any = (Text(said), *[file for file in files if isinstance(file, Media)]) if files else said
    result = ToolResult(id, content, list(given) == ["error"])
    return attach_source(Message("tool", (result,)), Source(wire, tuple(unknown)), originals)


def _part(wire: Json, unknown: list[str], numbers: "itertools.count[int]") -> Part:
    signature = wire.get("thoughtSignature")
    native = {"thoughtSignature": signature} if signature and not is_carrier(signature) else {}
    if not (kind := next((name for name in ("text", "functionCall", "inlineData", "fileData") if name in wire), None)):
        return Opaque(wire) if rest(wire, "thought", "thoughtSignature") else Text("", native or None)
    unknown += rest(wire, kind, "thought", "thoughtSignature")
    if "text" in wire:
        return (Reasoning if wire.get("thought") else Text)(text(wire["text"]), native or None)
    if call := wire.get("functionCall"):
        native |= {"id": call["id"]} if call.get("id") else {}
        id = text(call.get("id") or f"call{next(numbers):05}")
        return ToolCall(id, text(call["name"]), dict(call.get("args") or {}), None, native or None)
    blob = _camel(wire[kind])
    if not (blob.get("data") or blob.get("fileUri")):
        raise InputError("A part has no data.")
    data = base64.urlsafe_b64decode(blob.get("data", "") + "==")
    return make_media(data, text(blob.get("mimeType", "")), url=text(blob.get("fileUri", "")))
