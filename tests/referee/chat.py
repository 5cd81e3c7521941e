"""Chat Completions as OpenAI, DeepSeek, Moonshot, DashScope and Mistral speak it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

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
    has_lone_surrogate,
    parts,
    pieces,
    version,
    words,
)

OPENAI_FIELDS = words(
    """messages model audio frequency_penalty function_call functions logit_bias logprobs
    max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options temperature
    tool_choice tools top_logprobs top_p user verbosity web_search_options"""
)
OPENAI_PARTS = words("text image_url input_audio file refusal")
MISTRAL_FIELDS = words(
    """model messages temperature top_p max_tokens stream stream_options stop random_seed metadata
    response_format tools tool_choice presence_penalty frequency_penalty min_tokens top_k logprobs
    repetition_penalty top_logprobs prompt_logprobs top_prompt_logprobs n prediction prompt_mode
    parallel_tool_calls reasoning_effort guardrails prompt_cache_key service_tier watermarking
    safe_prompt"""
)
MISTRAL_MESSAGE_FIELDS = {
    "system": words("role content"),
    "user": words("role content"),
    "assistant": words("role content tool_calls prefix"),
    "tool": words("role content tool_call_id name"),
}
MISTRAL_NEXT_ROLES = {
    "system": words("system user assistant"),
    "user": words("system user assistant"),
    "assistant": words("user assistant tool"),
    "tool": words("user assistant tool"),
}
MISTRAL_OLD = re.compile(r"voxtral|open-m|.*-(2[34]\d\d|250[1-6])$")
"""Models from before tokenizer version 13, which still insist on Mistral's own id style."""
MISTRAL_TEXT_ONLY = ("codestral", "mistral-code-latest", "voxtral")

_MUST_FOLLOW = (
    "assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'."
)
_NO_RESPONSE = "The following tool_call_ids did not have response messages:"
UNANSWERED = {
    "openai": f"An {_MUST_FOLLOW} {_NO_RESPONSE} {{ids}}",
    "deepseek": f"An {_MUST_FOLLOW} (insufficient tool messages following tool_calls message)",
    "moonshot": f"an {_MUST_FOLLOW} {_NO_RESPONSE} {{ids}}",
    "dashscope": f"An {_MUST_FOLLOW} {_NO_RESPONSE} message[{{at}}].role".replace("'", '"'),
    "mistral": "Not the same number of function calls and responses",
}
ORPHAN = {
    "openai": (
        "Invalid parameter: messages with role 'tool' must be a response to a preceeding message with 'tool_calls'."
    ),
    "deepseek": "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
    "moonshot": "Invalid request: tool_call_id {ids} is not found",
    "dashscope": 'messages with role "tool" must be a response to a preceeding message with "tool_calls".',
    "mistral": "Unexpected tool call id {ids} in tool results",
}
OVERFLOW = {
    "openai": (
        "This model's maximum context length is {window} tokens. "
        "However, your messages resulted in {tokens} tokens. Please reduce the length of the messages."
    ),
    "deepseek": (
        "This model's maximum context length is {window} tokens. "
        "However, you requested {tokens} tokens ({tokens} in the messages, 0 in the completion). "
        "Please reduce the length of the messages or completion."
    ),
    "moonshot": "Invalid request: Your request exceeded model token limit: {window} (requested: {tokens})",
    "dashscope": "Range of input length should be [1, {window}]",
    "mistral": (
        "Prompt contains {tokens} tokens and 0 draft tokens, too large for model with {window} maximum context length"
    ),
}


def thinks(request: Request) -> bool:
    """Whether the reply to this request shows reasoning."""
    body, model = request.body, request.model
    switch = (body.get("thinking") or {}).get("type")
    effort = body.get("reasoning_effort")
    if request.provider == "deepseek":
        default = model != "deepseek-chat" and effort != "none"
        return bool(switch == "enabled" if switch else default)
    if request.provider == "moonshot":
        return bool(re.match(r"kimi-(k2\.[5-9]|k2-thinking|k[3-9])", model)) and switch != "disabled"
    if request.provider == "dashscope":
        return bool(body.get("enable_thinking", version(r"qwen(\d)(?:\.(\d+))?", model) >= (3, 5)))
    return request.provider == "mistral" and effort not in (None, "none")


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _kinds(message: Json) -> list[str]:
    return [part["type"] for part in parts(message.get("content"))]


def check(request: Request) -> Iterator[Violation]:
    messages = request.body.get("messages")
    if not messages:
        yield gpt.missing("chat.required", "messages")
        return
    yield from DIALECTS[request.provider](request, messages)
    yield from _pairing(request.provider, messages)
    for i, message in enumerate(messages):
        for j, call in enumerate(_calls(message)):
            arguments = call.get("function", {"arguments": ""}).get("arguments")
            if request.provider != "mistral" and not isinstance(arguments, str):
                param = f"messages[{i}].tool_calls[{j}].function.arguments"
                text = f"Invalid type for '{param}': expected a string."
                yield Violation("chat.arguments-string", text, param, "invalid_type")


def _pairing(provider: str, messages: list[Json]) -> Iterator[Violation]:
    """Every call is answered in the run of tool messages directly after it."""
    code = "3230" if provider == "mistral" else None
    issued: list[str] = []
    waiting: list[str] = []
    for at, message in enumerate([*messages, {"role": "end"}]):
        param = f"messages.[{at}].role"
        if message["role"] == "tool":
            answered = message.get("tool_call_id")
            if answered in waiting:
                waiting.remove(answered)
            elif answered not in issued:
                text = ORPHAN[provider].format(ids=answered)
                yield Violation("chat.result-orphan", text, param, code)
            elif provider == "mistral":
                text = f"Duplicate tool call id {answered} in tool results"
                yield Violation("mistral.duplicate-id", text, code=code)
            continue
        if waiting:
            text = UNANSWERED[provider].format(ids=", ".join(waiting), at=at)
            yield Violation("chat.call-unanswered", text, param, code)
        issued = [call["id"] for call in _calls(message)]
        waiting = list(dict.fromkeys(issued))


def _openai(request: Request, messages: list[Json]) -> Iterator[Violation]:
    body, model = request.body, request.model
    effort = body.get("reasoning_effort")
    generation = gpt.generation(model)
    for name in sorted(body.keys() - OPENAI_FIELDS):
        yield gpt.unknown("openai.unknown-field", name)
    yield from gpt.check_sampling(request, effort)
    if gpt.can_reason(model) and body.get("max_tokens") is not None:
        yield gpt.unsupported("openai.max-tokens", "max_tokens", " Use 'max_completion_tokens' instead.")
    exempt = generation < (5, 4) or (generation == (5, 5) and effort is None)
    if body.get("tools") and gpt.reasons(model, effort) and not exempt:
        yield Violation(
            "openai.tools-with-reasoning",
            f"Function tools with reasoning_effort are not supported for {model} in "
            "/v1/chat/completions. Please use /v1/responses or set reasoning_effort to 'none'.",
            "reasoning_effort",
        )
    if "web_search_options" in body and "search" not in model:
        text = "Web search options not supported with this model."
        yield Violation("openai.web-search", text, "web_search_options")
    for i, tool in enumerate(body.get("tools") or []):
        if "function" in tool:
            yield from gpt.check_name(tool["function"]["name"], f"tools[{i}].function.name")
    for i, message in enumerate(messages):
        yield from _openai_message(model, message, f"messages[{i}]")


def _openai_message(model: str, message: Json, at: str) -> Iterator[Violation]:
    role, kinds = message["role"], _kinds(message)
    roles = {"user", "assistant", "tool", "function"}
    if role not in (roles if model.startswith("o1-mini") else roles | {"system", "developer"}):
        text = f"Unsupported value: '{at}.role' does not support '{role}' with this model."
        yield Violation("openai.role", text, f"{at}.role", "unsupported_value")
    if message.get("content") is None and not any(map(message.get, ("tool_calls", "function_call", "audio"))):
        text = "Invalid value for 'content': expected a string, got null."
        yield Violation("openai.content-null", text, f"{at}.content")
    if set(kinds) - OPENAI_PARTS or ("input_audio" in kinds and "audio" not in model):
        text = f"Invalid '{at}'. Content blocks are expected to be either text or image_url type."
        yield Violation("openai.part-type", text, at, "invalid_value")
    ignored = role == "tool" and gpt.generation(model) >= (5, 2)
    if "image_url" in kinds and role != "user" and not ignored:
        yield Violation(
            "openai.image-role",
            f"Invalid '{at}'. Image URLs are only allowed for messages with role 'user', "
            f"but this message with role '{role}' contains an image URL.",
            at,
            "invalid_value",
        )
    if message.get("tool_calls") == []:
        yield Violation(
            "openai.calls-empty",
            f"Invalid '{at}.tool_calls': empty array. Expected an array with minimum length 1, "
            "but got an empty array instead.",
            f"{at}.tool_calls",
            "empty_array",
        )
    for j, call in enumerate(_calls(message)):
        if len(call["id"]) > 40:
            rule = "openai.id-length" if len(call["id"]) > 64 else "openai.id-length-40"
            yield gpt.too_long(rule, f"{at}.tool_calls[{j}].id", 40, call["id"])
        if "function" in call:
            yield from gpt.check_name(call["function"]["name"], f"{at}.tool_calls[{j}].function.name")


def _deepseek(request: Request, messages: list[Json]) -> Iterator[Violation]:
    body = request.body
    unreadable = "Failed to deserialize the JSON body into the target type"
    if has_lone_surrogate(body):
        text = "Failed to parse the request body as JSON: lone leading surrogate in hex escape"
        yield Violation("deepseek.surrogate", text)
    if thinks(request) and body.get("tool_choice") not in (None, "auto", "none"):
        yield Violation("deepseek.tool-choice", "Thinking mode does not support this tool_choice")
    if (body.get("response_format") or {}).get("type") == "json_schema":
        yield Violation("deepseek.json-schema", "This response_format type is unavailable now")
    sees = "flash" in request.model
    last_user = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=-1)
    for i, message in enumerate(messages):
        if message["role"] == "developer":
            text = f"{unreadable}: messages[{i}].role: unknown variant `developer`"
            yield Violation("deepseek.role", text)
        for kind in _kinds(message):
            if kind != "text" and not (sees and kind in ("image_url", "file")):
                text = f"{unreadable}: messages[{i}]: unknown variant `{kind}`, expected `text`"
                yield Violation("deepseek.part-type", text)
        if message["role"] == "assistant" and thinks(request) and message.get("reasoning_content") is None:
            text = "The `reasoning_content` in the thinking mode must be passed back to the API."
            if i > last_user and _calls(message):
                yield Violation("deepseek.reasoning-current", text)
            elif body.get("tools"):
                yield Violation("deepseek.reasoning-history", text)


def _moonshot(request: Request, messages: list[Json]) -> Iterator[Violation]:
    if thinks(request) and request.body.get("temperature") not in (None, 1):
        yield Violation("moonshot.temperature", "invalid temperature: only 1 is allowed for this model")
    wants_reasoning = thinks(request) and request.model.startswith(("kimi-k2.5", "kimi-k2.6", "kimi-k2-thinking"))
    for i, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        reasoning = message.get("reasoning_content")
        if not (message.get("content") or _calls(message) or message.get("partial")):
            text = f"Invalid request: the message at position {i} with role 'assistant' must not be empty"
            yield Violation("moonshot.assistant-empty", text)
        absent = reasoning is None or (reasoning == "" and "k2-thinking" not in request.model)
        if wants_reasoning and _calls(message) and absent:
            yield Violation(
                "moonshot.reasoning",
                f"thinking is enabled but reasoning_content is missing in assistant tool call message at index {i}",
            )


def _dashscope(request: Request, messages: list[Json]) -> Iterator[Violation]:
    body = request.body
    if re.match(r"qwen3-\d", request.model) and body.get("enable_thinking") and not body.get("stream"):
        text = "parameter.enable_thinking must be set to false for non-streaming calls"
        yield Violation("dashscope.thinking-stream", text)
    for message in messages:
        for call in _calls(message):
            try:
                json.loads(call["function"]["arguments"])
            except (TypeError, ValueError):
                text = 'The "function.arguments" parameter of the code model must be in JSON format.'
                yield Violation("dashscope.arguments-json", text)


def _mistral_extras(body: Json, messages: list[Json]) -> Iterator[str]:
    yield from sorted(body.keys() - MISTRAL_FIELDS)
    for i, message in enumerate(messages):
        at = f"messages.{i}.{message['role']}"
        allowed = MISTRAL_MESSAGE_FIELDS.get(message["role"], message.keys())
        yield from (f"{at}.{name}" for name in message if name not in allowed)
        for j, call in enumerate(_calls(message)):
            extras = call.keys() - {"id", "type", "function", "index"}
            yield from (f"{at}.tool_calls.{j}.{name}" for name in sorted(extras))


def _mistral(request: Request, messages: list[Json]) -> Iterator[Violation]:
    for path in _mistral_extras(request.body, messages):
        yield Violation("mistral.extra-field", "Extra inputs are not permitted", path, "extra_forbidden", 422)
    old = MISTRAL_OLD.match(request.model)
    previous = None
    for i, message in enumerate(messages):
        role, ids = message["role"], [call["id"] for call in _calls(message)]
        if role not in MISTRAL_NEXT_ROLES:
            text = f"Input tag '{role}' found using 'role' does not match any of the expected tags"
            yield Violation("mistral.role", text, f"messages.{i}", "union_tag_invalid", 422)
            continue
        if previous and role not in MISTRAL_NEXT_ROLES[previous]:
            text = f"Unexpected role '{role}' after role '{previous}'"
            yield Violation("mistral.order", text, code="3230")
        previous = role
        if role == "assistant" and not (message.get("content") or ids):
            text = "Assistant message must have either content or tool_calls, but not none."
            yield Violation("mistral.assistant-empty", text, code="3240")
        if "image_url" in _kinds(message) and request.model.startswith(MISTRAL_TEXT_ONLY):
            yield Violation("mistral.image", "Image input is not enabled for this model")
        for j, call_id in enumerate(ids):
            if call_id in ids[:j]:
                text = f"Duplicate tool call id {call_id} in assistant message"
                yield Violation("mistral.duplicate-id", text, code="3230")
            if call_id in ("", "null") or (old and not re.fullmatch("[a-zA-Z0-9]{9}", call_id)):
                text = f"Tool call id was {call_id} but must be a-z, A-Z, 0-9, with a length of 9."
                yield Violation("mistral.id", text, code="3280")
    if previous == "assistant" and not messages[-1].get("prefix"):
        text = "Expected last role User or Tool (or Assistant with prefix True) for serving but got assistant"
        yield Violation("mistral.last-role", text, code="3230")


DIALECTS = {
    "openai": _openai,
    "deepseek": _deepseek,
    "moonshot": _moonshot,
    "dashscope": _dashscope,
    "mistral": _mistral,
}


def view(request: Request) -> View:
    seen = View()
    for message in request.body["messages"]:
        role, content = message["role"], parts(message.get("content"))
        texts = [part["text"] for part in content if part["type"] == "text"]
        seen.texts += texts
        seen.texts += [p.get("text", "") for part in content for p in parts(part.get("thinking"))]
        if request.provider != "openai" and message.get("reasoning_content"):
            seen.texts.append(message["reasoning_content"])
        seen.texts += [str(call["function"]["arguments"]) for call in _calls(message) if "function" in call]
        if role == "user" or request.provider != "openai":
            seen.images += _kinds(message).count("image_url")
        if role == "user":
            seen.prompt = " ".join(texts)
        if role in ("user", "tool"):
            seen.after_tools = role == "tool"
    functions = [tool["function"] for tool in request.body.get("tools") or [] if "function" in tool]
    seen.tools = [(function["name"], function.get("parameters") or {}) for function in functions]
    return seen


def overflow(request: Request, tokens: int, window: int) -> Violation:
    text = OVERFLOW[request.provider].format(tokens=tokens, window=window)
    code = "context_length_exceeded" if request.provider == "openai" else None
    return Violation("context.overflow", text, "messages", code)


def error(request: Request, violation: Violation) -> Json:
    text, kind = violation.message, "invalid_request_error"
    if request.provider == "deepseek":
        return {"error": {"message": text, "type": kind, "param": None, "code": kind}}
    if request.provider == "moonshot":
        return {"error": {"message": text, "type": kind}}
    if request.provider == "dashscope":
        text = f"<400> InternalError.Algo.InvalidParameter: {text}"
        inner = {"message": text, "type": kind, "param": None, "code": "invalid_parameter_error"}
        return {"error": inner, "request_id": "00000000-0000-0000-0000-000000000000"}
    if request.provider == "mistral":
        if violation.status == 422:
            path = [int(step) if step.isdigit() else step for step in (violation.param or "").split(".")]
            return {"detail": [{"type": violation.code, "loc": ["body", *path], "msg": text}]}
        kinds = {"3230": "invalid_request_message_order", "3280": "invalid_function_call"}
        kind = kinds.get(violation.code or "", kind)
        return {"object": "error", "message": text, "type": kind, "param": None, "code": violation.code}
    return gpt.error(request, violation)


def _call_id(request: Request, turn: Turn, n: int) -> str:
    earlier = sum(len(_calls(message)) for message in request.body["messages"])
    return {
        "openai": f"call_{turn.ident(n, 24)}",
        "deepseek": f"call_{n:02}_{turn.ident(n, 24)}",
        "moonshot": f"{turn.calls[n][0]}:{earlier + n}",
        "dashscope": f"call_{turn.hex(n, 24)}",
        "mistral": turn.ident(n, 9),
    }[request.provider]


def _think_chunk(text: str) -> Json:
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def reply(request: Request, turn: Turn) -> Json:
    provider = request.provider
    message: Json = {"role": "assistant", "content": turn.text}
    if provider == "openai":
        message |= {"content": turn.text or None, "refusal": None, "annotations": []}
    elif provider == "mistral":
        message["tool_calls"] = None
        if thinks(request):
            answer = parts(turn.text or None)
            message["content"] = [_think_chunk(turn.thought) | {"closed": True}, *answer]
    elif thinks(request):
        message["reasoning_content"] = turn.thought
    if turn.calls:
        message["tool_calls"] = [
            {"id": _call_id(request, turn, n), "function": {"name": name, "arguments": json.dumps(args)}}
            | ({} if provider == "mistral" else {"type": "function"})
            | ({} if provider == "openai" else {"index": n})
            for n, (name, args) in enumerate(turn.calls)
        ]
    reasoned = thinks(request) or gpt.reasons(request.model, request.body.get("reasoning_effort"))
    reasoning_tokens = turn.thought_tokens if reasoned else 0
    output = turn.output_tokens + reasoning_tokens
    usage: Json = {
        "prompt_tokens": turn.input_tokens,
        "completion_tokens": output,
        "total_tokens": turn.input_tokens + output,
        "prompt_tokens_details": {"cached_tokens": 0},
    }
    if provider != "mistral":
        usage["completion_tokens_details"] = {"reasoning_tokens": reasoning_tokens}
    if provider == "deepseek":
        usage |= {"prompt_cache_hit_tokens": 0, "prompt_cache_miss_tokens": turn.input_tokens}
    return {
        "id": turn.hex("id", 32) if provider in ("mistral", "deepseek") else f"chatcmpl-{turn.ident('id', 29)}",
        "object": "chat.completion",
        "created": CREATED,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}],
        "usage": usage,
    }


def _deltas(provider: str, message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    yield from ({"reasoning_content": piece} for piece in pieces(message.get("reasoning_content", "")))
    for part in parts(message["content"]):
        if part["type"] == "thinking":
            yield from ({"content": [_think_chunk(piece)]} for piece in pieces(part["thinking"][0]["text"]))
        else:
            yield from ({"content": piece} for piece in pieces(part["text"]))
    if provider == "mistral":
        if _calls(message):
            yield {"content": "", "tool_calls": _calls(message)}
        return
    for n, call in enumerate(_calls(message)):
        yield {"tool_calls": [call | {"index": n, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": n, "function": {"arguments": piece}}]}


def stream(request: Request, whole: Json) -> Iterator[Event]:
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    choice, usage = whole["choices"][0], {"usage": whole["usage"]}
    for delta in _deltas(request.provider, choice["message"]):
        yield None, head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    last = head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if request.provider in ("mistral", "deepseek"):
        yield None, last | usage
    else:
        yield None, last
        if (request.body.get("stream_options") or {}).get("include_usage"):
            yield None, head | {"choices": []} | usage
    yield None, "[DONE]"


FORMAT = Format(check, view, overflow, error, reply, stream)
