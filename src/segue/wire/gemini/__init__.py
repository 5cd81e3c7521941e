"""The format of Gemini's generateContent API."""

import re
from urllib.parse import quote

from segue.core.json import Json
from segue.wire.embeddings import EmbeddingCodec, TextBatch
from segue.wire.format import CountRequest, Format
from segue.wire.gemini.decode import GeminiDecoder
from segue.wire.gemini.embeddings import build_embedding_config, read_vectors
from segue.wire.gemini.encode import encode
from segue.wire.gemini.images import build_image_body, read_images
from segue.wire.images import ImageBatch, ImageCodec

_VERSION_IN_URL = re.compile(r"/v\d\w*(/|$)")


def build_model_url(base_url: str, model_id: str, action: str) -> str:
    """Build the URL of one of a model's actions, such as `generateContent`."""
    quoted_id = quote(model_id.removeprefix("models/"), safe="@")
    return f"{_build_models_url(base_url)}/{quoted_id}:{action}"


def _build_models_url(base_url: str) -> str:
    if _VERSION_IN_URL.search(base_url):
        return f"{base_url}/models"
    # Google's SDK takes the base URL without a version. Only v1beta has the `-latest` aliases and the previews.
    return f"{base_url}/v1beta/models"


def _build_resource_name(model_id: str) -> str:
    """Build the name by which a request's body refers to a model. The id may already have the prefix."""
    return f"models/{model_id.removeprefix('models/')}"


def _build_chat_url(base_url: str, model_id: str, stream: bool) -> str:
    action = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return build_model_url(base_url, model_id, action)


def _build_count_request(base_url: str, model_id: str, chat_body: Json) -> CountRequest:
    url = build_model_url(base_url, model_id, "countTokens")
    chat_request = chat_body | {"model": _build_resource_name(model_id)}
    return CountRequest(url, {"generateContentRequest": chat_request}, result_field="totalTokens")


def _build_embedding_request(base_url: str, model_id: str, batch: TextBatch) -> tuple[str, Json]:
    shared_fields = {"model": _build_resource_name(model_id)} | build_embedding_config(batch)
    requests = [shared_fields | {"content": {"parts": [{"text": text}]}} for text in batch.texts]
    return build_model_url(base_url, model_id, "batchEmbedContents"), {"requests": requests}


def _build_image_request(base_url: str, model_id: str, batch: ImageBatch) -> tuple[str, Json]:
    return build_model_url(base_url, model_id, "generateContent"), build_image_body(batch)


IMAGES = ImageCodec(request=_build_image_request, read=read_images, max_per_request=1, has_exact_size=False)
FORMAT = Format(
    name="gemini",
    url=_build_chat_url,
    encode=encode,
    decoder=GeminiDecoder,
    auth=lambda key: {"x-goog-api-key": key},
    models_url=_build_models_url,
    count=_build_count_request,
    embeddings=EmbeddingCodec(request=_build_embedding_request, read=read_vectors),
    images=IMAGES,
)
