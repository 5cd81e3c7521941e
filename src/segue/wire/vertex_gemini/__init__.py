"""The format of Gemini on Vertex AI: the generateContent API, at other URLs and with Google Cloud's credentials."""

from msgspec.structs import replace

from segue.core.json import Json
from segue.wire import gemini
from segue.wire.embeddings import EmbeddingCodec, TextBatch
from segue.wire.format import CountRequest, build_bearer_header
from segue.wire.gemini.embeddings import build_embedding_config, read_vectors
from segue.wire.images import ImageBatch

_COUNTED_FIELDS = ("contents", "systemInstruction", "tools")
"""The fields of a chat request that are sent to have its tokens counted."""


def _build_publisher_url(base_url: str) -> str:
    """Build the URL under which Vertex has Google's own models. It takes the place of Gemini's base URL."""
    beta_url = base_url.replace("/v1/projects/", "/v1beta1/projects/", 1)
    return f"{beta_url}/publishers/google"


def _build_chat_url(base_url: str, model_id: str, stream: bool) -> str:
    return gemini.FORMAT.url(_build_publisher_url(base_url), model_id, stream)


def _build_count_request(base_url: str, model_id: str, chat_body: Json) -> CountRequest:
    url = gemini.build_model_url(_build_publisher_url(base_url), model_id, "countTokens")
    body = {name: chat_body[name] for name in _COUNTED_FIELDS if name in chat_body}
    return CountRequest(url, body, result_field="totalTokens")


def _build_embedding_request(base_url: str, model_id: str, batch: TextBatch) -> tuple[str, Json]:
    url = gemini.build_model_url(_build_publisher_url(base_url), model_id, "batchEmbedContents")
    config = build_embedding_config(batch)
    requests = [{"content": {"parts": [{"text": text}]}, "embedContentConfig": config} for text in batch.texts]
    return url, {"requests": requests}


def _build_image_request(base_url: str, model_id: str, batch: ImageBatch) -> tuple[str, Json]:
    return gemini.IMAGES.request(_build_publisher_url(base_url), model_id, batch)


FORMAT = replace(
    gemini.FORMAT,
    name="vertex-gemini",
    url=_build_chat_url,
    auth=build_bearer_header,
    cloud="google",
    models_url=None,
    count=_build_count_request,
    embeddings=EmbeddingCodec(request=_build_embedding_request, read=read_vectors),
    images=replace(gemini.IMAGES, request=_build_image_request),
)
