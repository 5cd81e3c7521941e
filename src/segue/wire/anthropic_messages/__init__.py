"""Anthropic Messages."""

from segue.core.json import Json
from segue.wire.anthropic_messages.decode import MessagesDecoder
from segue.wire.anthropic_messages.encode import encode
from segue.wire.format import Format


def _root(base: str) -> str:
    # The SDK takes the address without its version, but people often write it with.
    return f"{base.removesuffix('/v1')}/v1"


def _count(base: str, model: str, body: Json) -> tuple[str, Json, str]:
    counted: Json = {name: body[name] for name in ("model", "messages", "system", "tools", "thinking") if name in body}
    return f"{_root(base)}/messages/count_tokens", counted, "input_tokens"


FORMAT = Format(
    name="anthropic-messages",
    url=lambda base, model, stream: f"{_root(base)}/messages",
    encode=encode,
    decoder=MessagesDecoder,
    auth=lambda key: {"x-api-key": key},
    headers={"anthropic-version": "2023-06-01"},
    models_url=lambda base: f"{_root(base)}/models",
    count=_count,
)
