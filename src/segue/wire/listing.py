"""Reads a server's list of its models. Each kind of server has its own names for the fields."""

from urllib.parse import urlencode

import msgspec

from segue.core.json import Json

_WINDOW_FIELDS = (
    "max_model_len",  # vLLM, SGLang
    "n_ctx",  # llama.cpp
    "loaded_context_length",  # LM Studio
    "context_length",  # OpenRouter, Together
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
)
"""The fields that may hold the size of a model's window. The first one that is set wins."""


def read_listing(data: bytes) -> tuple[dict[str, Json], str]:
    """Read one page of a list of models.

    Returns:
        The facts that the page gives about each model, by the model's id; and the query string that asks for the next
        page, which is empty on the last page.
    """
    body = msgspec.json.decode(data, type=Json | list[Json])
    page = body if isinstance(body, dict) else {"data": body}
    entries = page["data"] if "data" in page else page["models"]
    models = {}
    for entry in entries or ():
        model_id = entry.get("id") or entry["name"].removeprefix("models/")
        models[model_id] = _read_facts(entry)
    return models, _build_next_page_query(page)


def _build_next_page_query(page: Json) -> str:
    query = {}
    if page.get("nextPageToken"):  # Gemini
        query["pageToken"] = page["nextPageToken"]
    if page.get("has_more") and page.get("last_id"):  # Anthropic
        query["after_id"] = page["last_id"]
    return urlencode(query)


def _read_facts(entry: Json) -> Json:
    """Read what a model's entry says about its window and its kind."""
    fields = entry | (entry.get("meta") or {})
    if "state" in fields:
        # This is LM Studio, which loads a model with a smaller window than the model's largest.
        fields.pop("max_context_length", None)

    facts: Json = {}
    for name in _WINDOW_FIELDS:
        window = fields.get(name)
        if type(window) is int and window > 0:
            facts["window"] = window
            break
    if fields.get("type") == "vlm":
        facts["vision"] = True
    elif fields.get("type") == "embeddings":
        facts["kind"] = "embed"
    return facts
