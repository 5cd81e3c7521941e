"""The format of OpenAI's Responses API. Segue sends the whole history each time, and keeps no state on the server."""

from segue.core.json import Json
from segue.wire.embeddings import OPENAI_EMBEDDINGS
from segue.wire.format import CountRequest, Format
from segue.wire.images import OPENAI_IMAGES
from segue.wire.openai_responses.decode import ResponsesDecoder
from segue.wire.openai_responses.encode import encode

_COUNTED_FIELDS = ("model", "input", "tools", "tool_choice", "text", "reasoning")
"""The fields of a chat request that are sent to have its tokens counted."""


def _build_count_request(base_url: str, model_id: str, chat_body: Json) -> CountRequest:
    body = {name: chat_body[name] for name in _COUNTED_FIELDS if name in chat_body}
    return CountRequest(f"{base_url}/responses/input_tokens", body, result_field="input_tokens")


FORMAT = Format(
    name="openai-responses",
    url=lambda base_url, model_id, stream: f"{base_url}/responses",
    encode=encode,
    decoder=ResponsesDecoder,
    models_url=lambda base_url: f"{base_url}/models",
    embeddings=OPENAI_EMBEDDINGS,
    images=OPENAI_IMAGES,
    count=_build_count_request,
)
