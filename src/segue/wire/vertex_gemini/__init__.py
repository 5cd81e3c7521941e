"""Gemini on Vertex AI: generateContent, at other addresses."""

from msgspec.structs import replace

from segue.core.json import Json
from segue.wire import gemini
from segue.wire.embeddings import EmbeddingCodec, TextBatch
from segue.wire.format import bearer
from segue.wire.gemini.media import embedding_config, read_vectors


def _google(base: str) -> str:
    return base.replace("/v1/projects/", "/v1beta1/projects/", 1) + "/publishers/google"


def _count(base: str, model: str, body: Json) -> tuple[str, Json, str]:
    counted: Json = {name: body[name] for name in ("contents", "systemInstruction", "tools") if name in body}
    return gemini.model_url(_google(base), model, "countTokens"), counted, "totalTokens"


def _embed(base: str, model: str, batch: TextBatch) -> tuple[str, Json]:
    config = {"embedContentConfig": embedding_config(batch)}
    requests = [{"content": {"parts": [{"text": text}]}} | config for text in batch.texts]
    return gemini.model_url(_google(base), model, "batchEmbedContents"), {"requests": requests}


FORMAT = replace(
    gemini.FORMAT,
    name="vertex-gemini",
    url=lambda base, model, stream: gemini.FORMAT.url(_google(base), model, stream),
    auth=bearer,
    cloud="google",
    models_url=None,
    count=_count,
    embeddings=EmbeddingCodec(_embed, read_vectors),
    images=replace(
        gemini.IMAGES, request=lambda base, model, order: gemini.IMAGES.request(_google(base), model, order)
    ),
)
