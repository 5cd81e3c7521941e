"""Gemini generateContent, as the Gemini Developer API speaks it."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from .core import (
    Event,
    Format,
    Json,
    Request,
    Turn,
    View,
    Violation,
    decode,
    pieces,
    seal,
    unseal,
    version,
    walk,
    words,
)

FIELDS = words(
    """contents model tools toolConfig safetySettings systemInstruction generationConfig cachedContent
    serviceTier store labels"""
)
PART_FIELDS = words(
    """text inlineData fileData functionCall functionResponse executableCode codeExecutionResult toolCall
    toolResponse audioTranscription thought thoughtSignature mediaResolution videoMetadata partMetadata
    mediaProcessing speechMetadata documentMetadata spreadsheetMetadata audioMetadata imageMetadata"""
)
CALL_FIELDS = {
    "functionCall": words("id name args"),
    "functionResponse": words("id name response parts willContinue scheduling"),
}
DECLARATION_FIELDS = words("name description parameters parametersJsonSchema response responseJsonSchema behavior")
SCHEMA_FIELDS = words(
    """anyOf default description enum example format items maxItems maxLength maxProperties maximum minItems
    minLength minProperties minimum nullable pattern properties propertyOrdering required title type
    oneOf allOf not"""
)
BYPASS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def _fields(message: Json | None) -> Json:
    """One level of a protobuf JSON message: either spelling of a name works, and null is unset."""
    items = (message or {}).items()
    return {re.sub("_([a-z])", lambda m: m[1].upper(), key): value for key, value in items if value is not None}


def _repeated(value: Any) -> list[Json]:
    return [_fields(item) for item in ([value] if isinstance(value, dict) else value or [])]


def _contents(body: Json) -> list[tuple[str, list[Json]]]:
    return [(c.get("role") or "user", _repeated(c.get("parts"))) for c in _repeated(body.get("contents"))]


def _turns(contents: list[tuple[str, list[Json]]]) -> list[tuple[bool, list[Json]]]:
    """Join neighbouring contents of one side. Each turn says whether it is the model's."""
    runs = groupby(contents, key=lambda content: content[0] == "model")
    return [(by_model, [part for _, content in run for part in content]) for by_model, run in runs]


def _declarations(body: Json) -> Iterator[tuple[str, Json]]:
    for i, tool in enumerate(_repeated(body.get("tools"))):
        for j, declaration in enumerate(_repeated(tool.get("functionDeclarations"))):
            yield f"tools[{i}].function_declarations[{j}]", declaration


def _generation(model: str) -> tuple[int, int]:
    return version(r"gemini-(\d)(?:\.(\d+))?", model)


def _count(content: list[Json], kind: str) -> int:
    return sum(kind in part for part in content)


def _unknown(rule: str, message: Json, allowed: frozenset[str], at: str) -> Iterator[Violation]:
    for name in sorted(message.keys() - allowed):
        where = f" at '{at}'" if at else ""
        yield Violation(rule, f'Invalid JSON payload received. Unknown name "{name}"{where}: Cannot find field.')


def check(request: Request) -> Iterator[Violation]:
    body, contents = _fields(request.body), _contents(request.body)
    yield from _unknown("gemini.unknown-field", body, FIELDS, "")
    for at, declaration in _declarations(body):
        yield from _unknown("gemini.unknown-field", declaration, DECLARATION_FIELDS, at)
        yield from _schema(_fields(declaration.get("parameters")), f"{at}.parameters")
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", declaration.get("name", "")):
            yield Violation("gemini.function-name", f"* GenerateContentRequest.{at}.name: Invalid function name.\n")
    if not contents:
        yield Violation("gemini.empty", "* GenerateContentRequest.contents: contents is not specified\n")
        return
    for i, (role, content) in enumerate(contents):
        if role in ("assistant", "system", "developer"):
            yield Violation("gemini.role", "Please use a valid role: user, model.")
        if not content:
            text = f"* GenerateContentRequest.contents[{i}].parts: contents.parts must not be empty.\n"
            yield Violation("gemini.empty", text)
        for j, part in enumerate(content):
            yield from _part(request, part, f"contents[{i}].parts[{j}]")
    yield from _order(contents)
    if _generation(request.model) >= (3, 0) and "image" not in request.model:
        yield from _current_turn(contents)
    if contents[-1][0] == "model" and _generation(request.model) >= (3, 7):
        yield Violation("gemini.last-role", "Requests ending with a model turn are not supported.")


def _schema(schema: Json, at: str) -> Iterator[Violation]:
    yield from _unknown("gemini.schema-keyword", schema, SCHEMA_FIELDS, at)
    if isinstance(schema.get("type"), list):
        yield Violation(
            "gemini.schema-keyword",
            f"Invalid JSON payload received. Unknown name \"type\" at '{at}': "
            "Proto field is not repeating, cannot start list.",
        )
    for n, child in enumerate(schema.get("properties", {}).values()):
        yield from _schema(_fields(child), f"{at}.properties[{n}].value")
    for n, child in enumerate(_repeated(schema.get("anyOf"))):
        yield from _schema(child, f"{at}.any_of[{n}]")
    if "items" in schema:
        yield from _schema(_fields(schema["items"]), f"{at}.items")


def _part(request: Request, part: Json, at: str) -> Iterator[Violation]:
    yield from _unknown("gemini.unknown-field", part, PART_FIELDS, at)
    if not part.keys() - {"thought"}:
        text = f"* GenerateContentRequest.{at}.data: required oneof field 'data' must have one initialized field\n"
        yield Violation("gemini.part-data", text)
    for kind, key in (("functionCall", "args"), ("functionResponse", "response")):
        if kind not in part:
            continue
        inner = _fields(part[kind])
        yield from _unknown("gemini.unknown-field", inner, CALL_FIELDS[kind], f"{at}.{kind}")
        if not inner.get("name"):
            yield Violation(
                "gemini.function-name", f"* GenerateContentRequest.{at}.{kind}.name: Name cannot be empty.\n"
            )
        if not isinstance(inner.get(key, {}), dict):
            text = f"Invalid value at '{at}.{kind}.{key}' (type.googleapis.com/google.protobuf.Struct)"
            yield Violation("gemini.struct", text)
        refers = any(isinstance(value, dict) and "$ref" in value for value in walk(inner.get("response")))
        if refers and not inner.get("parts") and _generation(request.model) >= (3, 0):
            text = (
                "The referenced name in function_response.response does not match to a display_name in the "
                "function_response.parts."
            )
            yield Violation("gemini.response-ref", text)
    signature = part.get("thoughtSignature")
    bypass = any(decode(signature) in (value.encode(), decode(value)) for value in BYPASS)
    if request.verify and signature and not bypass and not unseal("gemini", signature):
        yield Violation("gemini.signature", "Corrupted thought signature.")


def _order(contents: list[tuple[str, list[Json]]]) -> Iterator[Violation]:
    unequal = (
        "Please ensure that the number of function response parts is equal to the number of "
        "function call parts of the function call turn."
    )
    turns = [turn for _, turn in _turns(contents)]
    for before, turn, after in zip([[], *turns], turns, [*turns[1:], []], strict=False):
        if _count(turn, "functionResponse") and not _count(before, "functionCall"):
            text = "Please ensure that function response turn comes immediately after a function call turn."
            yield Violation("gemini.response-orphan", text)
        calls, answers = _count(turn, "functionCall"), _count(after, "functionResponse")
        if calls and not before:
            text = (
                "Please ensure that function call turn comes immediately after a user turn "
                "or after a function response turn."
            )
            yield Violation("gemini.call-position", text)
        if calls and answers != calls:
            yield Violation("gemini.response-count" if answers else "gemini.call-unanswered", unequal)


def _current_turn(contents: list[tuple[str, list[Json]]]) -> Iterator[Violation]:
    """Since the user last spoke, the first call of every step carries a signature."""
    for i, (by_model, content) in reversed(list(enumerate(_turns(contents)))):
        if not by_model and _count(content, "functionResponse") < len(content):
            return
        first = next((part for part in content if "functionCall" in part), None)
        if first and not first.get("thoughtSignature"):
            yield Violation(
                "gemini.signature-missing",
                "Function call is missing a thought_signature in functionCall parts. This is required for "
                "tools to work correctly, and missing thought_signature may lead to degraded model performance. "
                f"Additional data, function call `default_api:{first['functionCall'].get('name')}` , position "
                f"{i + 1}. Please refer to https://ai.google.dev/gemini-api/docs/thought-signatures for more details.",
            )


def view(request: Request) -> View:
    body = _fields(request.body)
    system = _repeated(_fields(body.get("systemInstruction")).get("parts"))
    seen = View(texts=[part.get("text", "") for part in system])
    for role, content in _contents(body):
        for part in content:
            call, response = _fields(part.get("functionCall")), _fields(part.get("functionResponse"))
            sealed = unseal("gemini", part.get("thoughtSignature")) or {}
            data = [json.dumps(value) for value in (call.get("args"), response.get("response")) if value]
            seen.texts += filter(None, [sealed.get("thought"), part.get("text"), *data])
            for holder in (part, *_repeated(response.get("parts"))):
                media = _fields(holder.get("inlineData") or holder.get("fileData"))
                seen.images += media.get("mimeType", "").startswith("image/")
        if role != "model":
            seen.prompt = " ".join(part.get("text", "") for part in content)
            seen.after_tools = not seen.prompt.strip()
    for _, declaration in _declarations(body):
        schema = declaration.get("parametersJsonSchema") or declaration.get("parameters") or {}
        seen.tools.append((declaration["name"], schema))
    return seen


def overflow(request: Request, tokens: int, window: int) -> Violation:
    text = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
    return Violation("context.overflow", text)


def error(request: Request, violation: Violation) -> Json:
    return {"error": {"code": violation.status, "message": violation.message, "status": "INVALID_ARGUMENT"}}


def reply(request: Request, turn: Turn) -> Json:
    config = _fields(_fields(_fields(request.body).get("generationConfig")).get("thinkingConfig"))
    modern = _generation(request.model) >= (3, 0)
    thinks = modern or (_generation(request.model) == (2, 5) and config.get("thinkingBudget") != 0)
    content: list[Json] = [{"text": turn.text}] if turn.text else []
    for n, (name, args) in enumerate(turn.calls):
        call_id = {"id": turn.ident(n, 8, string.ascii_lowercase + string.digits)} if modern else {}
        content.append({"functionCall": {"name": name, "args": args} | call_id})
    if modern or (thinks and turn.calls):
        content[0]["thoughtSignature"] = seal("gemini", {"thought": turn.thought})
    if thinks and config.get("includeThoughts"):
        content.insert(0, {"text": turn.thought, "thought": True})
    thought_tokens = turn.thought_tokens if thinks else 0
    return {
        "candidates": [{"content": {"role": "model", "parts": content}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": turn.input_tokens,
            "candidatesTokenCount": turn.output_tokens,
            "thoughtsTokenCount": thought_tokens,
            "totalTokenCount": turn.input_tokens + turn.output_tokens + thought_tokens,
        },
        "modelVersion": request.model,
        "responseId": turn.ident("id", 22),
    }


def stream(request: Request, whole: Json) -> Iterator[Event]:
    def chunk(part: Json, **ending: str) -> Event:
        return None, whole | {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, **ending}]}

    closing: Json = {"text": ""}
    for part in whole["candidates"][0]["content"]["parts"]:
        if "functionCall" in part or part.get("thought"):
            yield chunk(part)
        else:
            yield from (chunk({"text": piece}) for piece in pieces(part["text"]))
            closing = part | closing
    yield chunk(closing, finishReason="STOP")


FORMAT = Format(check, view, overflow, error, reply, stream)
