"""The request and the response of Ollama's /api/embed."""

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.wire.embeddings import TextBatch, Vectors


class _Response(Struct):
    embeddings: list[list[float]] = []
    prompt_eval_count: int | None = None


def build_embedding_body(model_id: str, batch: TextBatch) -> Json:
    """Build the request's body. It tells Ollama to refuse a text that is too long, and not to cut it."""
    body: Json = {"model": model_id, "input": batch.texts, "truncate": False}
    if batch.dimensions:
        body["dimensions"] = batch.dimensions
    return body


def read_vectors(data: bytes) -> Vectors:
    """Read the vectors and the token count from the response's body."""
    response = msgspec.json.decode(data, type=_Response)
    return Vectors(response.embeddings, tokens=response.prompt_eval_count)
