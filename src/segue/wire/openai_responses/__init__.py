"""OpenAI Responses, without state on the server."""

from segue.core.json import Json
from segue.wire.embeddings import OPENAI_EMBEDDINGS
from segue.wire.format import Format
from segue.wire.images import OPENAI_IMAGES
from segue.wire.openai_responses.decode import ResponsesDecoder
from segue.wire.openai_responses.encode import encode


def _count(base: str, model: str, body: Json) -> tuple[str, Json, str]:
    counted: Json = {
        name: body[name] for name in ("model", "input", "tools", "tool_choice", "text", "reasoning") if name in body
    }
    return f"{base}/responses/input_tokens", counted, "input_tokens"


FORMAT = Format(
    name="openai-responses",
    url=lambda base, model, stream: f"{base}/responses",
    encode=encode,
    decoder=ResponsesDecoder,
    models_url=lambda base: f"{base}/models",
    embeddings=OPENAI_EMBEDDINGS,
    images=OPENAI_IMAGES,
    count=_count,
)
