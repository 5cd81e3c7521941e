"""What requests and responses for embeddings have in common on Gemini's own API and on Vertex AI."""

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.wire.embeddings import TextBatch, Vectors


class _Embedding(Struct):
    values: list[float]


class _Response(Struct, rename="camel"):
    embeddings: list[_Embedding] = []
    usage_metadata: Json = {}


def build_embedding_config(batch: TextBatch) -> Json:
    """Build the settings that go with each text of a batch."""
    config: Json = {"taskType": "RETRIEVAL_QUERY" if batch.query else "RETRIEVAL_DOCUMENT"}
    if batch.dimensions:
        config["outputDimensionality"] = batch.dimensions
    return config


def read_vectors(data: bytes) -> Vectors:
    """Read the response of `batchEmbedContents`."""
    response = msgspec.json.decode(data, type=_Response)
    values = [embedding.values for embedding in response.embeddings]
    return Vectors(values, tokens=response.usage_metadata.get("promptTokenCount"))
