"""OpenAI Responses."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from . import gpt
from .core import (
    CREATED,
    Event,
    Format,
    Json,
    Request,
    Turn,
    View,
    Violation,
    mac,
    parts,
    pieces,
    seal,
    unseal,
    words,
)

FIELDS = words(
    """access_programs background background_options context_management conversation image include
    input instructions max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls
    previous_response_id prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning
    safety_identifier service_tier storage_routing store stream stream_options temperature text
    tool_choice tools top_logprobs top_p truncation user"""
)
ITEM_FIELDS = {
    "message": words("type id role content status phase"),
    "function_call": words("type id call_id name arguments status async caller namespace"),
    "function_call_output": words("type id call_id output status caller name namespace"),
    "reasoning": words("type id summary content encrypted_content status"),
}
REQUIRED = {
    "message": ("role", "content"),
    "function_call": ("call_id", "name", "arguments"),
    "function_call_output": ("output",),
    "reasoning": ("summary",),
}


class Origin(NamedTuple):
    """What a real server would look up about an item. Here the item's id carries it."""

    response: str
    stored: bool
    reasoned: bool

    def item_id(self, prefix: str, index: int) -> str:
        stem = f"{prefix}_{self.response}{self.stored:d}{self.reasoned:d}{index:02x}"
        return stem + mac("responses", stem.encode()).hex()[:22]


def _origin(item: Json) -> Origin | None:
    match = re.fullmatch(r"([a-z]+)_([0-9a-f]{24})([01])([01])([0-9a-f]{2})[0-9a-f]{22}", item.get("id") or "")
    if not match:
        return None
    origin = Origin(match[2], match[3] == "1", match[4] == "1")
    return origin if origin.item_id(match[1], int(match[5], 16)) == item["id"] else None


def _items(body: Json) -> list[Json]:
    items = body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    return [{"type": "message" if "role" in item else "item_reference"} | item for item in items]


def _content(item: Json) -> list[Json]:
    return parts(item.get("output" if item["type"] == "function_call_output" else "content"))


def _effort(body: Json) -> str | None:
    effort: str | None = (body.get("reasoning") or {}).get("effort")
    return effort


def check(request: Request) -> Iterator[Violation]:
    body, items = request.body, _items(request.body)
    for name in sorted(body.keys() - FIELDS):
        yield gpt.unknown("openai.unknown-field", name)
    yield from gpt.check_sampling(request, _effort(body))
    if _effort(body) and request.model.startswith("gpt-4"):
        yield gpt.unsupported("responses.effort", "reasoning.effort")
    for i, tool in enumerate(body.get("tools") or []):
        if tool["type"] == "function" and "name" not in tool:
            yield gpt.missing("responses.required", f"tools[{i}].name")
        elif tool["type"] == "function":
            yield from gpt.check_name(tool["name"], f"tools[{i}].name")
    for i, item in enumerate(items):
        if item["type"] in ITEM_FIELDS:
            yield from _item(item, f"input[{i}]")
    yield from _pairing(body, items)
    yield from _reasoning(request, items)


def _item(item: Json, at: str) -> Iterator[Violation]:
    kind, item_id = item["type"], item.get("id")
    for name in sorted(item.keys() - ITEM_FIELDS[kind]):
        yield gpt.unknown("responses.item-field", f"{at}.{name}")
    for name in REQUIRED[kind]:
        if item.get(name) is None and not (name == "content" and name in item):
            yield gpt.missing("responses.required", f"{at}.{name}")
    if kind == "message" and item.get("role") not in ("user", "assistant", "system", "developer"):
        text = (
            f"Invalid value: '{item.get('role')}'. "
            "Supported values are: 'assistant', 'system', 'developer', and 'user'."
        )
        yield Violation("openai.role", text, at, "invalid_value")
    prefix = "fc" if kind == "function_call" else ""
    if item_id is not None and not re.fullmatch(f"{prefix}[A-Za-z0-9_-]+", item_id):
        need = "begins with 'fc'" if prefix else "contains letters, numbers, underscores, or dashes"
        text = f"Invalid '{at}.id': '{item_id}'. Expected an ID that {need}."
        yield Violation("responses.item-id", text, f"{at}.id", "invalid_value")
    if len(item.get("call_id") or "") > 64:
        yield gpt.too_long("responses.call-id-length", f"{at}.call_id", 64, item["call_id"])
    if kind == "function_call" and item.get("name") is not None:
        yield from gpt.check_name(item["name"], f"{at}.name")
    key = "output" if kind == "function_call_output" else "content"
    if kind == "reasoning" or not isinstance(item.get(key), list):
        return
    for j, part in enumerate(item[key]):
        param, assistant = f"{at}.{key}[{j}]", item.get("role") == "assistant"
        if not (part["type"] in ("output_text", "refusal") if assistant else part["type"].startswith("input_")):
            known = "'output_text' and 'refusal'" if assistant else "'input_text', 'input_image' and 'input_file'"
            text = f"Invalid value: '{part['type']}'. Supported values are: {known}."
            yield Violation("responses.part-type", text, param, "invalid_value")
        if audio := re.match(r"data:(audio/[^;]+)", part.get("file_data") or ""):
            yield Violation(
                "responses.file-type",
                f"Invalid file data: '{param}.file_data'. Expected a base64-encoded data URL with a "
                f"valid file MIME type, but got unsupported MIME type '{audio[1]}'.",
                f"{param}.file_data",
                "invalid_value",
            )


def _pairing(body: Json, items: list[Json]) -> Iterator[Violation]:
    calls = [item.get("call_id") for item in items if item["type"] == "function_call"]
    outputs = [item.get("call_id") for item in items if item["type"] == "function_call_output"]
    for call_id in calls:
        if call_id not in outputs:
            text = f"No tool output found for function call {call_id}."
            yield Violation("responses.call-unanswered", text, "input")
    referenced = any(item["type"] == "item_reference" for item in items)
    if referenced or body.get("previous_response_id") or body.get("conversation"):
        return
    issued = {item.get("call_id") for item in items if item["type"].endswith("_call")}
    for call_id in outputs:
        if call_id and call_id not in issued:
            text = f"No tool call found for function call output with call_id {call_id}."
            yield Violation("responses.output-orphan", text, "input")


def _reasoning(request: Request, items: list[Json]) -> Iterator[Violation]:
    present = {item.get("id") for item in items}
    for item, following in zip(items, [*items[1:], {}], strict=False):
        item_id, origin = item.get("id"), _origin(item)
        if item["type"] != "reasoning":
            if origin and origin.stored and origin.reasoned and origin.item_id("rs", 0) not in present:
                yield Violation(
                    "responses.reasoning-missing",
                    f"Item '{item_id}' of type '{item['type']}' was provided without its required "
                    f"'reasoning' item: '{origin.item_id('rs', 0)}'.",
                    "input",
                )
            continue
        encrypted = item.get("encrypted_content")
        stored = origin.stored if origin else request.body.get("store") is not False
        if request.verify and encrypted and not unseal("responses", encrypted):
            yield Violation(
                "responses.encrypted-content",
                f"The encrypted content {encrypted[:4]}...{encrypted[-4:]} could not be verified. "
                "Reason: Encrypted content could not be decrypted or parsed.",
                code="invalid_encrypted_content",
            )
        elif request.verify and item_id and not encrypted and not (origin and stored):
            hint = "" if stored else " Items are not persisted when `store` is set to false."
            text = f"Item with id '{item_id}' not found.{hint}"
            yield Violation("responses.item-not-found", text, "input", status=404)
        elif item_id and stored and not following.get("id"):
            text = f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
            output = following.get("role") == "assistant" or following.get("type") == "function_call"
            yield Violation("responses.reasoning-unlinked" if output else "responses.reasoning-dangling", text, "input")


def view(request: Request) -> View:
    seen = View(texts=[request.body.get("instructions") or ""])
    for item in _items(request.body):
        if item["type"] == "reasoning":
            origin, sealed = _origin(item), unseal("responses", item.get("encrypted_content"))
            seen.texts.append(sealed["thought"] if sealed else f"THOUGHT-{origin.response[:8]}" if origin else "")
        elif item["type"] == "function_call":
            seen.texts.append(str(item["arguments"]))
        elif item["type"] in ITEM_FIELDS:
            texts = [part["text"] for part in _content(item) if "text" in part]
            seen.texts += texts
            seen.images += sum(part["type"] == "input_image" for part in _content(item))
            if item.get("role") == "user":
                seen.prompt, seen.after_tools = " ".join(texts), False
            elif item["type"] == "function_call_output":
                seen.after_tools = True
    functions = [tool for tool in request.body.get("tools") or [] if tool["type"] == "function"]
    seen.tools = [(tool["name"], tool.get("parameters") or {}) for tool in functions]
    return seen


def overflow(request: Request, tokens: int, window: int) -> Violation:
    text = "Your input exceeds the context window of this model. Please adjust your input and try again."
    return Violation("context.overflow", text, "input", "context_length_exceeded")


def reply(request: Request, turn: Turn) -> Json:
    body = request.body
    origin = Origin(turn.seed[:24], body.get("store") is not False, gpt.reasons(request.model, _effort(body)))
    output: list[Json] = []
    if origin.reasoned:
        summarise = (body.get("reasoning") or {}).get("summary")
        summary = [{"type": "summary_text", "text": turn.thought}] if summarise else []
        output.append({"id": origin.item_id("rs", 0), "type": "reasoning", "summary": summary})
        if "reasoning.encrypted_content" in (body.get("include") or []):
            output[0]["encrypted_content"] = seal("responses", {"thought": turn.thought})
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        output.append({"id": origin.item_id("msg", 1)} | message)
    for n, (name, args) in enumerate(turn.calls):
        output.append(
            {
                "id": origin.item_id("fc", n + 1),
                "type": "function_call",
                "status": "completed",
                "call_id": f"call_{turn.ident(n, 24)}",
                "name": name,
                "arguments": json.dumps(args),
            }
        )
    reasoning_tokens = turn.thought_tokens if origin.reasoned else 0
    return {
        "id": origin.item_id("resp", 0),
        "object": "response",
        "created_at": CREATED,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": request.model,
        "output": output,
        "parallel_tool_calls": True,
        "store": origin.stored,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "usage": {
            "input_tokens": turn.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": turn.output_tokens + reasoning_tokens,
            "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
            "total_tokens": turn.input_tokens + turn.output_tokens + reasoning_tokens,
        },
    }


def _item_events(index: int, item: Json) -> Iterator[tuple[str, Json]]:
    at = {"output_index": index, "item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"output_index": index, "item": item | {"arguments": "", "status": "in_progress"}}
        for piece in pieces(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"arguments": item["arguments"], "name": item["name"]}
    else:
        key, box, text = (
            ("summary", "reasoning_summary_part", "reasoning_summary_text")
            if item["type"] == "reasoning"
            else ("content", "content_part", "output_text")
        )
        status = {"status": "in_progress"} if key == "content" else {}
        logprobs: Json = {"logprobs": []} if key == "content" else {}
        yield "output_item.added", {"output_index": index, "item": item | {key: []} | status}
        for n, part in enumerate(item[key]):
            where = at | {f"{key}_index": n}
            yield f"{box}.added", where | {"part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield f"{text}.delta", where | {"delta": piece} | logprobs
            yield f"{text}.done", where | {"text": part["text"]} | logprobs
            yield f"{box}.done", where | {"part": part}
    yield "output_item.done", {"output_index": index, "item": item}


def stream(request: Request, whole: Json) -> Iterator[Event]:
    started: Json = {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
    events: list[tuple[str, Json]] = [("created", started), ("in_progress", started)]
    for index, item in enumerate(whole["output"]):
        events += _item_events(index, item)
    events.append(("completed", {"response": whole}))
    for number, (name, data) in enumerate(events):
        yield f"response.{name}", {"type": f"response.{name}", "sequence_number": number} | data


FORMAT = Format(check, view, overflow, gpt.error, reply, stream)
