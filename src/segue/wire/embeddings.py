"""How a format asks for embeddings, and OpenAI's way of doing so, which most providers share."""

import base64
import struct
from collections.abc import Callable

import msgspec
from msgspec import Raw, Struct

from segue.core.json import Json

_BYTES_PER_FLOAT = 4


class TextBatch(Struct, frozen=True):
    """The texts to embed in one request."""

    texts: list[str]
    dimensions: int | None = None
    """The length that each vector should have. None leaves it to the model."""
    query: bool = False
    """Whether the texts are search queries. Some models embed a query differently from a document."""


class Vectors(Struct, frozen=True):
    """The embeddings of one batch."""

    values: list[list[float]]
    """One vector for each text, in the order of the texts."""
    tokens: int | None = None
    """The number of input tokens, if the provider states it."""
    cost: float | None = None
    """The cost in US dollars, if the provider states it."""
    truncated_count: int = 0
    """How many texts were longer than the model can read."""


class EmbeddingCodec(Struct, frozen=True):
    """How one format writes a request for embeddings, and reads the response."""

    request: Callable[[str, str, TextBatch], tuple[str, Json]]
    """`request(base_url, model_id, batch)` returns the URL and the JSON body."""
    read: Callable[[bytes], Vectors]
    """`read(response_body)` returns the vectors. For a body that reports an error, their `values` are empty."""


class _Embedding(Struct):
    embedding: Raw
    """Each is decoded by itself, so that other threads can run during a large response."""
    index: int = 0


class _Usage(Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None


class _Response(Struct):
    data: list[_Embedding] | None = None
    usage: _Usage | None = None


_decode_embedding: Callable[[Raw], list[float] | str] = msgspec.json.Decoder(list[float] | str).decode


def _build_openai_request(base_url: str, model_id: str, batch: TextBatch) -> tuple[str, Json]:
    body: Json = {"model": model_id, "input": batch.texts}
    if batch.dimensions:
        body["dimensions"] = batch.dimensions
    return f"{base_url}/embeddings", body


def _read_openai_response(data: bytes) -> Vectors:
    response = msgspec.json.decode(data, type=_Response)
    items = sorted(response.data or (), key=lambda item: item.index)
    values = [_decode_vector(item.embedding) for item in items]
    usage = response.usage or _Usage()
    return Vectors(values, tokens=usage.prompt_tokens or usage.total_tokens, cost=usage.cost)


def _decode_vector(data: Raw) -> list[float]:
    """Decode a vector that is a list of numbers, or little-endian 32-bit floats in base64."""
    embedding = _decode_embedding(data)
    if isinstance(embedding, list):
        return embedding
    packed = base64.b64decode(embedding)
    length = len(packed) // _BYTES_PER_FLOAT
    return list(struct.unpack_from(f"<{length}f", packed))


OPENAI_EMBEDDINGS = EmbeddingCodec(request=_build_openai_request, read=_read_openai_response)
