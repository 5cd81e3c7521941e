"""Parsing media that a request holds as base64.

Media can be most of a body of 64 MB. It is decoded in short steps, for the reason that `large_json` gives.
"""

import base64
import string

from segue.core.inputs import media_from_url, parse_part
from segue.core.json import Json
from segue.core.messages import Audio, File, Image, Part, make_media
from segue.gateway.formats.large_json import STEP_SIZE

_GROUP_LENGTH = 4
"""Base64 writes three bytes as a group of four characters."""
_ALPHABET = (string.ascii_letters + string.digits + "+/").encode()
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _ALPHABET)
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def decode_base64(text: str, url_safe: bool = False) -> bytes:
    """Decode base64 that may have line breaks, and may lack its padding. `url_safe` accepts that alphabet as well."""
    decoded = []
    pending = b""  # The start of a group that the last step has cut.
    start = 0
    while len(text) - start > STEP_SIZE:
        step = text[start : start + STEP_SIZE].encode("ascii")
        if b"=" in step:
            break
        if url_safe:
            step = step.translate(_FROM_URL_SAFE)
        step = pending + step.translate(None, _OTHER_BYTES)
        whole_length = len(step) - len(step) % _GROUP_LENGTH
        decoded.append(base64.b64decode(step[:whole_length]))
        pending = step[whole_length:]
        start += STEP_SIZE

    decode = base64.urlsafe_b64decode if url_safe else base64.b64decode
    decoded.append(decode(pending.decode() + text[start:] + "=="))
    return b"".join(decoded)


def parse_media_url(url: str, media_class: type[Image | File], name: str = "") -> Image | Audio | File:
    """Parse a `data:` URL into its bytes, or any other URL into a reference."""
    if not url.startswith("data:"):
        return media_from_url(url, media_class, name)
    header, _, data = url.partition(",")
    media_type, _, _ = header.removeprefix("data:").partition(";")
    return make_media(decode_base64(data), media_type, name)


def parse_openai_part(part: Json) -> Part:
    """Parse a content part of either of OpenAI's formats, as `segue.core.inputs.parse_part` does."""
    part_type = part["type"]
    if part_type in ("image_url", "input_image"):
        image = part["image_url"]
        return parse_media_url(image if isinstance(image, str) else image["url"], Image)
    if part_type == "input_audio":
        audio = part["input_audio"]
        subtype = "mpeg" if audio["format"] == "mp3" else audio["format"]
        return Audio(decode_base64(audio["data"]), f"audio/{subtype}")
    if part_type == "file" and "file_data" in part["file"]:
        return parse_media_url(part["file"]["file_data"], File, part["file"].get("filename") or "")
    return parse_part(part)
