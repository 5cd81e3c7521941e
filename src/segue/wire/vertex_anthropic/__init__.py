"""The format of Claude on Vertex AI: the Messages API, with the model in the URL and the version in the body."""

from urllib.parse import quote

from segue.core.json import Json
from segue.wire.anthropic_messages.decode import MessagesDecoder
from segue.wire.anthropic_messages.encode import encode
from segue.wire.format import Format


def _build_chat_url(base_url: str, model_id: str, stream: bool) -> str:
    action = "streamRawPredict" if stream else "rawPredict"
    return f"{base_url}/publishers/anthropic/models/{quote(model_id, safe='@')}:{action}"


def _adapt_body(messages_body: Json) -> Json:
    """Return the body of a Messages request with Vertex's version, and without the model."""
    body: Json = {"anthropic_version": "vertex-2023-10-16", **messages_body}
    body.pop("model", None)
    return body


FORMAT = Format(
    name="vertex-anthropic",
    url=_build_chat_url,
    encode=encode,
    finish=_adapt_body,
    decoder=MessagesDecoder,
    cloud="google",
)
