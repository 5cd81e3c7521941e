"""A server's list of models, in the spellings that servers have for it."""

from urllib.parse import urlencode

import msgspec

from segue.core.json import Json

_WINDOWS = (
    "max_model_len",  # vLLM, SGLang
    "n_ctx",  # llama.cpp
    "loaded_context_length",  # LM Studio
    "context_length",  # OpenRouter, Together
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
)


def read_listing(data: bytes) -> tuple[dict[str, Json], str]:
    """Each model's id with the facts that are told, and the query for the next page if there is one."""
    body = msgspec.json.decode(data, type=Json | list[Json])
    page = body if isinstance(body, dict) else {"data": body}
    rows = (page["data"] if "data" in page else page["models"]) or ()
    models = {row.get("id") or row["name"].removeprefix("models/"): _facts(row) for row in rows}
    following = {"pageToken": page.get("nextPageToken"), "after_id": page.get("has_more") and page.get("last_id")}
    return models, urlencode({name: value for name, value in following.items() if value})


def _facts(row: Json) -> Json:
    row = row | (row.get("meta") or {})
    if "state" in row:  # LM Studio loads a model with a smaller window than its largest.
        row.pop("max_context_length", None)
    window = next((row[name] for name in _WINDOWS if type(row.get(name)) is int and row[name] > 0), None)
    kinds: dict[str, Json] = {"vlm": {"vision": True}, "embeddings": {"kind": "embed"}}
    return ({"window": window} if window else {}) | kinds.get(str(row.get("type")), {})
