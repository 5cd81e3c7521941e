"""Claude on Vertex AI: Messages, with the model in the address and the version in the body."""

from urllib.parse import quote

from segue.core.json import Json
from segue.wire.anthropic_messages.decode import MessagesDecoder
from segue.wire.anthropic_messages.encode import encode
from segue.wire.format import Format


def _url(base: str, model: str, stream: bool) -> str:
    return f"{base}/publishers/anthropic/models/{quote(model, safe='@')}:{'streamRaw' if stream else 'raw'}Predict"


def _finish(body: Json) -> Json:
    return {"anthropic_version": "vertex-2023-10-16"} | {name: body[name] for name in body if name != "model"}


FORMAT = Format(
    name="vertex-anthropic", url=_url, encode=encode, finish=_finish, decoder=MessagesDecoder, cloud="google"
)
