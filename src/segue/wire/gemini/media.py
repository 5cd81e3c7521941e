"""Gemini's embeddings and pictures."""

import math

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.wire.embeddings import TextBatch, Vectors
from segue.wire.gemini.decode import GeminiDecoder
from segue.wire.images import ImageBatch
from segue.wire.reply_builder import ReplyBuilder

_SHAPES = ((1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (4, 5), (5, 4), (9, 16), (16, 9), (21, 9))
"""The aspect ratios that every image model takes."""


class _Embedding(Struct):
    values: list[float]


class _Embedded(Struct, rename="camel"):
    embeddings: list[_Embedding] = []
    usage_metadata: Json = {}


def embedding_config(batch: TextBatch) -> Json:
    config: Json = {"taskType": "RETRIEVAL_QUERY" if batch.query else "RETRIEVAL_DOCUMENT"}
    return config | ({"outputDimensionality": batch.dimensions} if batch.dimensions else {})


def read_vectors(data: bytes) -> Vectors:
    body = msgspec.json.decode(data, type=_Embedded)
    return Vectors([embedding.values for embedding in body.embeddings], body.usage_metadata.get("promptTokenCount"))


def picture_request(order: ImageBatch) -> Json:
    config: Json = {"responseModalities": ["TEXT", "IMAGE"]}
    if order.size:
        width, height = order.size
        shape = min(_SHAPES, key=lambda shape: abs(math.log(shape[0] * height / (shape[1] * width))))
        config["imageConfig"] = {"aspectRatio": "{}:{}".format(*shape)}
        if (side := math.sqrt(width * height)) > 1448:  # Nearer to 2K than to 1K, which is the default.
            config["imageConfig"]["imageSize"] = "4K" if side > 2896 else "2K"
    return {"contents": [{"role": "user", "parts": [{"text": order.prompt}]}], "generationConfig": config}


def read_pictures(data: bytes, draft: ReplyBuilder) -> None:
    if not msgspec.json.decode(data, type=Json).get("error"):
        GeminiDecoder(draft).whole(data)
