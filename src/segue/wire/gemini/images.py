"""Pictures from Gemini, which makes them in answer to an ordinary chat request."""

import math

import msgspec

from segue.core.json import Json
from segue.wire.gemini.decode import GeminiDecoder
from segue.wire.images import ImageBatch
from segue.wire.reply_builder import ReplyBuilder

_ASPECT_RATIOS = ((1, 1), (2, 3), (3, 2), (3, 4), (4, 3), (4, 5), (5, 4), (9, 16), (16, 9), (21, 9))
"""The ratios of width to height that all of Gemini's image models accept."""

# A square with a longer side than this, in pixels, is nearer to the next size. The default size is 1K.
_MAX_SIDE_FOR_1K = 1448
_MAX_SIDE_FOR_2K = 2896


def build_image_body(batch: ImageBatch) -> Json:
    """Build the body of a generateContent request that asks for a picture."""
    config: Json = {"responseModalities": ["TEXT", "IMAGE"]}
    if batch.size:
        config["imageConfig"] = _build_size_config(*batch.size)
    return {"contents": [{"role": "user", "parts": [{"text": batch.prompt}]}], "generationConfig": config}


def read_images(data: bytes, builder: ReplyBuilder) -> None:
    """Read a response into the builder. A body that reports an error leaves the builder unfinished."""
    body = msgspec.json.decode(data, type=Json)
    if not body.get("error"):
        GeminiDecoder(builder).whole(data)


def _build_size_config(width: int, height: int) -> Json:
    """Choose the aspect ratio and the size that are nearest to a size in pixels, which Gemini does not take."""

    def measure_distance(ratio: tuple[int, int]) -> float:
        ratio_width, ratio_height = ratio
        return abs(math.log(ratio_width * height / (ratio_height * width)))

    ratio_width, ratio_height = min(_ASPECT_RATIOS, key=measure_distance)
    config = {"aspectRatio": f"{ratio_width}:{ratio_height}"}
    side_of_equal_square = math.sqrt(width * height)
    if side_of_equal_square > _MAX_SIDE_FOR_2K:
        config["imageSize"] = "4K"
    elif side_of_equal_square > _MAX_SIDE_FOR_1K:
        config["imageSize"] = "2K"
    return config
