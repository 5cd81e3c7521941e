"""Gemini's generateContent."""

import re
from urllib.parse import quote

from segue.core.json import Json
from segue.wire.embeddings import EmbeddingCodec, TextBatch
from segue.wire.format import Format
from segue.wire.gemini.decode import GeminiDecoder
from segue.wire.gemini.encode import encode
from segue.wire.gemini.media import embedding_config, picture_request, read_pictures, read_vectors
from segue.wire.images import ImageCodec


def _models(base: str) -> str:
    # The SDK takes the address without a version. Only v1beta has the `-latest` aliases and the previews.
    return f"{base}/models" if re.search(r"/v\d\w*(/|$)", base) else f"{base}/v1beta/models"


def model_url(base: str, model: str, action: str) -> str:
    return f"{_models(base)}/{quote(model.removeprefix('models/'), safe='@')}:{action}"


def _count(base: str, model: str, body: Json) -> tuple[str, Json, str]:
    request = body | {"model": f"models/{model.removeprefix('models/')}"}
    return model_url(base, model, "countTokens"), {"generateContentRequest": request}, "totalTokens"


def _embed(base: str, model: str, batch: TextBatch) -> tuple[str, Json]:
    shared = {"model": f"models/{model.removeprefix('models/')}"} | embedding_config(batch)
    requests = [shared | {"content": {"parts": [{"text": text}]}} for text in batch.texts]
    return model_url(base, model, "batchEmbedContents"), {"requests": requests}


IMAGES = ImageCodec(
    request=lambda base, model, order: (model_url(base, model, "generateContent"), picture_request(order)),
    read=read_pictures,
    most=1,
    exact=False,
)
FORMAT = Format(
    name="gemini",
    url=lambda base, model, stream: model_url(
        base, model, "streamGenerateContent?alt=sse" if stream else "generateContent"
    ),
    encode=encode,
    decoder=GeminiDecoder,
    auth=lambda key: {"x-goog-api-key": key},
    models_url=_models,
    count=_count,
    embeddings=EmbeddingCodec(_embed, read_vectors),
    images=IMAGES,
)
