"""The format of Anthropic's Messages API."""

from segue.core.json import Json
from segue.wire.anthropic_messages.decode import MessagesDecoder
from segue.wire.anthropic_messages.encode import encode
from segue.wire.format import CountRequest, Format

_COUNTED_FIELDS = ("model", "messages", "system", "tools", "thinking")
"""The fields of a chat request that are sent to have its tokens counted."""


def _build_url(base_url: str, path: str) -> str:
    # Anthropic's SDK takes the base URL without the version, but people often include it.
    return f"{base_url.removesuffix('/v1')}/v1/{path}"


def _build_count_request(base_url: str, model_id: str, chat_body: Json) -> CountRequest:
    body = {name: chat_body[name] for name in _COUNTED_FIELDS if name in chat_body}
    return CountRequest(_build_url(base_url, "messages/count_tokens"), body, result_field="input_tokens")


FORMAT = Format(
    name="anthropic-messages",
    url=lambda base_url, model_id, stream: _build_url(base_url, "messages"),
    encode=encode,
    decoder=MessagesDecoder,
    auth=lambda key: {"x-api-key": key},
    headers={"anthropic-version": "2023-06-01"},
    models_url=lambda base_url: _build_url(base_url, "models"),
    count=_build_count_request,
)
