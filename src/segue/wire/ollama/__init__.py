"""Ollama's own API. Its OpenAI-style one cannot set the window, and cuts a long prompt without a word."""

import re

import msgspec

from segue.core.json import Json
from segue.wire.embeddings import EmbeddingCodec, TextBatch, Vectors
from segue.wire.format import Format
from segue.wire.ollama.decode import Lines, OllamaDecoder, read_model
from segue.wire.ollama.encode import encode


def _api(base: str) -> str:
    # People often copy the address of the OpenAI-style API.
    return re.sub("/(v1|api)$", "", base) + "/api"


def _embed(base: str, model: str, batch: TextBatch) -> tuple[str, Json]:
    body: Json = {"model": model, "input": batch.texts, "truncate": False}
    return f"{_api(base)}/embed", body | ({"dimensions": batch.dimensions} if batch.dimensions else {})


class _Embedded(msgspec.Struct):
    embeddings: list[list[float]] = []
    prompt_eval_count: int | None = None


def _vectors(data: bytes) -> Vectors:
    body = msgspec.json.decode(data, type=_Embedded)
    return Vectors(body.embeddings, body.prompt_eval_count)


FORMAT = Format(
    name="ollama",
    url=lambda base, model, stream: f"{_api(base)}/chat",
    encode=encode,
    decoder=OllamaDecoder,
    framer=Lines,
    leaks_calls=True,
    models_url=lambda base: f"{_api(base)}/tags",
    describe=lambda base, model: (f"{_api(base)}/show", {"model": model}, read_model),
    embeddings=EmbeddingCodec(_embed, _vectors),
)
