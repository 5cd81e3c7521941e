"""Anthropic Messages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from .core import (
    Event,
    Format,
    Json,
    Request,
    Turn,
    View,
    Violation,
    digest,
    has_lone_surrogate,
    parts,
    pieces,
    seal,
    unseal,
    version,
    words,
)

FIELDS = words(
    """max_tokens messages model billing_policy cache_control compaction container context_management
    diagnostics fallback_credit_token fallbacks inference_geo mcp_servers metadata output_config
    output_format resumption server_timeout_minutes service_tier speed stop_sequences stream system
    temperature thinking thread tool_choice tools top_k top_p"""
)
BLOCK_FIELDS = {
    "text": words("type text cache_control citations"),
    "image": words("type source cache_control transformations"),
    "tool_use": words("type id name input cache_control caller toolset_name"),
    "tool_result": words("type tool_use_id content is_error status cache_control toolset_name"),
    "thinking": words("type thinking signature"),
    "redacted_thinking": words("type data"),
}
REQUIRED = {
    "text": ("text",),
    "image": ("source",),
    "tool_use": ("id", "name", "input"),
    "tool_result": ("tool_use_id",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
}
OTHER_BLOCKS = words(
    """document search_result server_tool_use mcp_tool_use container_upload compaction tool_addition
    tool_removal tool_reference mcp_tool_listing fallback browser_state"""
)
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
THINKING = ("thinking", "redacted_thinking")


class Placed(NamedTuple):
    """A content block and its place in the request."""

    at: str
    block: Json


class Run(NamedTuple):
    """Consecutive messages of one role, which the API reads as a single turn."""

    role: str
    start: int
    blocks: list[Placed]

    def ids(self, kind: str, key: str) -> list[str]:
        return [block.get(key, "") for _, block in self.blocks if block["type"] == kind]


def _generation(model: str) -> tuple[int, int]:
    return version(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)(?!\d))?", model)


def _mode(request: Request) -> str:
    default = "adaptive" if _generation(request.model) >= (5, 0) else "disabled"
    return str((request.body.get("thinking") or {}).get("type", default))


def _runs(body: Json) -> list[Run]:
    runs: list[Run] = []
    for i, message in enumerate(body["messages"]):
        if not runs or runs[-1].role != message["role"]:
            runs.append(Run(message["role"], i, []))
        content = parts(message["content"] or None)
        runs[-1].blocks.extend(Placed(f"messages.{i}.content.{j}", block) for j, block in enumerate(content))
    return runs


def _plain(block: Json) -> Json:
    """A block without the spellings that do not change what the model reads."""
    plain = {key: value for key, value in block.items() if key != "cache_control" and value}
    if plain.get("type") == "tool_result":
        plain["content"] = [_plain(inner) for inner in parts(block.get("content"))]
    return plain


def _prefix(body: Json, runs: list[Run]) -> str:
    """A digest of everything that a thinking block placed after `runs` is bound to."""
    history = [[run.role, _plain(b)] for run in runs for _, b in run.blocks if b["type"] not in THINKING]
    system = [_plain(block) for block in parts(body.get("system") or None)]
    tools = [_plain(tool) for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    return digest([system, tools, history])[:24]


def check(request: Request) -> Iterator[Violation]:
    body = request.body
    if has_lone_surrogate(body):
        text = "The request body is not valid JSON: no low surrogate in string"
        yield Violation("anthropic.surrogate", text)
    for name in sorted(body.keys() - FIELDS):
        yield Violation("anthropic.extra-field", f"{name}: Extra inputs are not permitted")
    if body.get("max_tokens") is None:
        yield Violation("anthropic.required", "max_tokens: Field required")
    if not body.get("messages"):
        yield Violation("anthropic.required", "messages: at least one message is required")
        return
    runs = _runs(body)
    yield from _settings(request)
    yield from _messages(request)
    for i, block in enumerate(parts(body.get("system") or None)):
        yield from _block(f"system.{i}", block)
    for run in runs:
        for at, block in run.blocks:
            yield from _block(at, block)
    yield from _pairing([run for run in runs if run.role != "system"])
    yield from _thinking(request, runs)


def _settings(request: Request) -> Iterator[Violation]:
    body, mode, generation = request.body, _mode(request), _generation(request.model)
    always_on = generation >= (5, 5) and "haiku" not in request.model
    if (
        (mode == "enabled" and generation >= (4, 7))
        or (mode == "adaptive" and (0, 0) < generation < (4, 6))
        or (mode == "disabled" and (always_on or re.search("fable|mythos", request.model)))
    ):
        yield Violation("anthropic.thinking-mode", f'"thinking.type.{mode}" is not supported for this model.')
    if mode == "enabled":
        budget = body["thinking"].get("budget_tokens", 0)
        if budget < 1024:
            text = "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024"
            yield Violation("anthropic.budget", text)
        elif budget >= (body.get("max_tokens") or 0):
            yield Violation("anthropic.budget", "`max_tokens` must be greater than `thinking.budget_tokens`.")
        if (body.get("tool_choice") or {}).get("type") in ("any", "tool"):
            yield Violation("anthropic.tool-choice", "Thinking may not be enabled when tool_choice forces tool use.")
    temperature, top_p = body.get("temperature"), body.get("top_p")
    tuned = temperature not in (None, 1) or (top_p is not None and top_p < 0.95) or body.get("top_k") is not None
    if tuned and generation >= (4, 7):
        yield Violation("anthropic.sampling", "`temperature`, `top_p` and `top_k` are deprecated for this model.")
    elif tuned and mode != "disabled":
        yield Violation("anthropic.sampling", "`temperature` may only be set to 1 when thinking is enabled.")
    elif temperature is not None and top_p is not None and generation >= (4, 5):
        yield Violation("anthropic.sampling", "`temperature` and `top_p` cannot both be specified for this model.")
    if (body.get("output_config") or {}).get("effort") == "xhigh" and (0, 0) < generation < (4, 7):
        text = "This model does not support effort level 'xhigh'. Supported levels: high, low, max, medium."
        yield Violation("anthropic.effort", text)
    for i, tool in enumerate(body.get("tools") or []):
        if tool.get("type") in (None, "custom", "function") and not {"name", "input_schema"} <= tool.keys():
            yield Violation("anthropic.required", f"tools.{i}.custom.input_schema: Field required")


def _messages(request: Request) -> Iterator[Violation]:
    messages, generation = request.body["messages"], _generation(request.model)
    for i, message in enumerate(messages):
        role = message["role"]
        if role == "system" and generation >= (4, 8):
            continue
        if role not in ("user", "assistant"):
            yield Violation("anthropic.role", f"messages.{i}: role '{role}' is not supported on this model")
        for name in sorted(message.keys() - {"role", "content"}):
            yield Violation("anthropic.extra-field", f"messages.{i}.{name}: Extra inputs are not permitted")
        if not message["content"] and not (role == "assistant" and i == len(messages) - 1):
            yield Violation(
                "anthropic.content-empty",
                f"messages.{i}: all messages must have non-empty content except for the optional "
                "final assistant message",
            )
    last = parts(messages[-1]["content"])
    prefill = messages[-1]["role"] == "assistant" and last and last[-1]["type"] == "text"
    if prefill and generation >= (4, 6):
        text = "This model does not support assistant message prefill. The conversation must end with a user message."
        yield Violation("anthropic.prefill", text)


def _block(at: str, block: Json) -> Iterator[Violation]:
    kind = block["type"]
    if kind not in BLOCK_FIELDS:
        if kind not in OTHER_BLOCKS and not kind.endswith("_tool_result"):
            text = f"{at}: Input tag '{kind}' found using 'type' does not match any of the expected tags"
            yield Violation("anthropic.block-type", text)
        return
    for name in sorted(block.keys() - BLOCK_FIELDS[kind]):
        yield Violation("anthropic.extra-field", f"{at}.{kind}.{name}: Extra inputs are not permitted")
    if absent := [name for name in REQUIRED[kind] if block.get(name) is None]:
        yield Violation("anthropic.required", f"{at}.{kind}.{absent[0]}: Field required")
    elif kind == "text" and not block["text"].strip():
        need = "contain non-whitespace text" if block["text"] else "be non-empty"
        yield Violation("anthropic.text-empty", f"{at.split('.')[0]}: text content blocks must {need}")
    elif kind == "image" and block["source"].get("media_type", IMAGE_TYPES[0]) not in IMAGE_TYPES:
        text = f"{at}.image.source.base64.media_type: Input should be one of {', '.join(IMAGE_TYPES)}"
        yield Violation("anthropic.image-type", text)
    elif kind == "tool_use":
        if not re.fullmatch("[a-zA-Z0-9_-]+", block["id"]):
            text = f"{at}.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
            yield Violation("anthropic.id-pattern", text)
        if not isinstance(block["input"], dict):
            yield Violation("anthropic.input-object", f"{at}.tool_use.input: Input should be a valid dictionary")
    elif kind == "tool_result":
        for j, inner in enumerate(parts(block.get("content") or None)):
            yield from _block(f"{at}.tool_result.content.{j}", inner)


def _pairing(runs: list[Run]) -> Iterator[Violation]:
    nobody = Run("", 0, [])
    for before, run, after in zip([nobody, *runs], runs, [*runs[1:], nobody], strict=False):
        used: set[str] = set()
        for at, block in run.blocks:
            if block["type"] == "tool_use":
                if block.get("id") in used:
                    yield Violation("anthropic.id-duplicate", f"{at}: `tool_use` ids must be unique")
                used.add(block.get("id", ""))
            elif block["type"] == "tool_result" and block.get("tool_use_id") not in before.ids("tool_use", "id"):
                yield Violation(
                    "anthropic.result-orphan",
                    f"{at}: unexpected `tool_use_id` found in `tool_result` blocks: {block.get('tool_use_id')}. "
                    "Each `tool_result` block must have a corresponding `tool_use` block in the previous message.",
                )
        results = after.ids("tool_result", "tool_use_id")
        leading = [block.get("tool_use_id") for _, block in after.blocks[: len(results)]]
        if late := [call for call in run.ids("tool_use", "id") if call not in leading]:
            yield Violation(
                "anthropic.result-first" if set(late) <= set(results) else "anthropic.call-unanswered",
                f"messages.{run.start}: `tool_use` ids were found without `tool_result` blocks immediately "
                f"after: {', '.join(late)}. Each `tool_use` block must have a corresponding `tool_result` "
                "block in the next message.",
            )


def _thinking(request: Request, runs: list[Run]) -> Iterator[Violation]:
    binding = (request.body.get("thinking") or {}).get("block_binding") or {}
    bound = _generation(request.model) >= (5, 1) and binding.get("prefix_mismatch_behavior") != "drop_block"
    for n, run in enumerate(runs if request.verify else []):
        for at, block in run.blocks:
            if block["type"] not in THINKING:
                continue
            key = "signature" if block["type"] == "thinking" else "data"
            sealed = unseal("anthropic", block.get(key))
            text = f"{at}: Invalid `{key}` in `{block['type']}` block"
            if sealed is None or sealed["shown"] != block.get("thinking"):
                yield Violation("anthropic.signature", text)
            elif bound and sealed["prefix"] != _prefix(request.body, runs[:n]):
                yield Violation(
                    "anthropic.signature-prefix",
                    f"{text}. The block is bound to a different conversation. Remove the block, or set "
                    '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
                )
    opening = None
    for run in runs:
        if run.role == "user" and not run.ids("tool_result", "tool_use_id"):
            opening = None
        elif run.role == "assistant" and opening is None and run.blocks:
            opening = run.blocks[0]
    if _mode(request) == "enabled" and opening and opening.block["type"] not in THINKING:
        yield Violation(
            "anthropic.thinking-first",
            f"{opening.at}.type: Expected `thinking` or `redacted_thinking`, but found `{opening.block['type']}`. "
            "When `thinking` is enabled, a final `assistant` message must start with a thinking block.",
        )


def view(request: Request) -> View:
    seen = View(texts=[block["text"] for block in parts(request.body.get("system"))])
    for run in _runs(request.body):
        for _, outer in run.blocks:
            for block in parts(outer.get("content")) if outer["type"] == "tool_result" else [outer]:
                seen.images += block["type"] == "image"
                if block["type"] == "text":
                    seen.texts.append(block["text"])
                elif block["type"] == "tool_use":
                    seen.texts.append(json.dumps(block["input"]))
                elif sealed := unseal("anthropic", block.get("signature")):
                    seen.texts.append(sealed["thought"])
        if run.role == "user":
            texts = run.ids("text", "text")
            seen.prompt, seen.after_tools = texts[-1] if texts else "", not texts
    tools = request.body.get("tools") or []
    seen.tools = [(tool["name"], tool["input_schema"]) for tool in tools if "input_schema" in tool]
    return seen


def overflow(request: Request, tokens: int, window: int) -> Violation:
    return Violation("context.overflow", f"prompt is too long: {tokens} tokens > {window} maximum")


def error(request: Request, violation: Violation) -> Json:
    inner = {"type": "invalid_request_error", "message": violation.message}
    return {"type": "error", "error": inner, "request_id": "req_referee"}


def reply(request: Request, turn: Turn) -> Json:
    content: list[Json] = []
    thinks = _mode(request) in ("enabled", "adaptive")
    if thinks:
        default = "omitted" if _generation(request.model) >= (4, 7) else "summarized"
        display = (request.body.get("thinking") or {}).get("display") or default
        shown = turn.thought if display == "summarized" else ""
        prefix = _prefix(request.body, _runs(request.body))
        signature = seal("anthropic", {"thought": turn.thought, "shown": shown, "prefix": prefix})
        content.append({"type": "thinking", "thinking": shown, "signature": signature})
    content += parts(turn.text or None)
    for n, (name, args) in enumerate(turn.calls):
        content.append({"type": "tool_use", "id": f"toolu_01{turn.ident(n, 22)}", "name": name, "input": args})
    return {
        "id": f"msg_01{turn.ident('id', 22)}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": "tool_use" if turn.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": turn.input_tokens,
            "output_tokens": turn.output_tokens + (turn.thought_tokens if thinks else 0),
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
        },
    }


def _block_events(block: Json) -> tuple[Json, list[Json]]:
    """The emptied block that opens a streamed block, and the deltas that fill it."""
    kind = block["type"]
    if kind == "tool_use":
        chunks = ["", *pieces(json.dumps(block["input"]))]
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
    deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
    if kind == "text":
        return block | {"text": ""}, deltas
    deltas.append({"type": "signature_delta", "signature": block["signature"]})
    return block | {"thinking": "", "signature": ""}, deltas


def stream(request: Request, whole: Json) -> Iterator[Event]:
    def event(name: str, **data: object) -> Event:
        return name, {"type": name, **data}

    usage = whole["usage"]
    yield event(
        "message_start", message=whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    )
    yield event("ping")
    for index, block in enumerate(whole["content"]):
        opening, deltas = _block_events(block)
        yield event("content_block_start", index=index, content_block=opening)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": whole["stop_reason"], "stop_sequence": None}, usage=usage)
    yield event("message_stop")


FORMAT = Format(check, view, overflow, error, reply, stream)
