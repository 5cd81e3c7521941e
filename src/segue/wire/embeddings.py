"""How the formats turn texts into vectors."""

import base64
import struct
from collections.abc import Callable

import msgspec
from msgspec import Struct

from segue.core.json import Json


class TextBatch(Struct, frozen=True):
    """The texts of one request. `query` marks them as searches, which some models embed unlike documents."""

    texts: list[str]
    dimensions: int | None = None
    query: bool = False


class Vectors(Struct, frozen=True):
    """The answer to a batch, with the provider's own count and cost where it gives them."""

    values: list[list[float]]
    tokens: int | None = None
    cost: float | None = None
    cut: int = 0
    """How many texts were longer than the model reads."""


class EmbeddingCodec(Struct, frozen=True):
    """A format's way to embed."""

    request: Callable[[str, str, TextBatch], tuple[str, Json]]
    """The URL and the body, from the base URL, the model's id and the texts."""
    read: Callable[[bytes], Vectors]
    """An error inside a 200 has no `values`."""


class _Item(Struct):
    embedding: list[float] | str
    index: int = 0


class _Counts(Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None


class _Body(Struct):
    data: list[_Item] | None = None
    usage: _Counts | None = None


def _request(base: str, model: str, batch: TextBatch) -> tuple[str, Json]:
    body: Json = {"model": model, "input": batch.texts}
    return f"{base}/embeddings", body | ({"dimensions": batch.dimensions} if batch.dimensions else {})


def _read(data: bytes) -> Vectors:
    body = msgspec.json.decode(data, type=_Body)
    items, usage = sorted(body.data or (), key=lambda item: item.index), body.usage or _Counts()
    return Vectors([_floats(item.embedding) for item in items], usage.prompt_tokens or usage.total_tokens, usage.cost)


def _floats(given: list[float] | str) -> list[float]:
    if isinstance(given, list):
        return given
    packed = base64.b64decode(given)
    return list(struct.unpack_from(f"<{len(packed) // 4}f", packed))


OPENAI_EMBEDDINGS = EmbeddingCodec(_request, _read)
