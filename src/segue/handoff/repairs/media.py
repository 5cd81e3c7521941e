"""Pictures, sounds and files for a model that may not be able to read them."""

from msgspec.structs import replace

from segue.catalog.facts import Facts
from segue.core.messages import Audio, File, Image, Text
from segue.core.records import Change

_PDF = "application/pdf"
_MAX_QUOTED_URL_LENGTH = 200


def make_readable(
    media: Image | Audio | File, facts: Facts, has_original: bool, changes: list[Change]
) -> Text | Image | Audio | File:
    """Return media that the model can read. Turn a text file into its text, and anything else into a placeholder.

    `has_original` says that the caller wrote the media in the model's own format. A placeholder is added to `changes`.
    """
    if isinstance(media, Image):
        is_readable = facts.vision and (not media.media_type or media.media_type in facts.image_types)
    elif isinstance(media, Audio) or media.media_type.startswith("video/"):
        is_readable = facts.audio
    else:
        is_readable = facts.pdf and (has_original or media.media_type in (_PDF, ""))
        if not is_readable and _holds_text(media):
            text = media.data.decode("utf-8-sig", "replace")
            return Text(f"[File {media.name or media.media_type}]\n{text}")
    if is_readable and (facts.media_urls or not media.url):
        return replace(media, native=None) if media.native else media
    kind = type(media).__name__.lower()
    changes.append(Change("media", f"put a placeholder for {kind} input that the model cannot read"))
    return _write_placeholder(media, kind)


def fits_in_result(media: Image | Audio | File, facts: Facts, has_original: bool) -> bool:
    """Tell whether media may stay inside a tool result. Otherwise it has to move to a user message."""
    if not facts.result_media or facts.tools != "native":
        return False
    return has_original or isinstance(media, Image | File)


def _holds_text(file: File) -> bool:
    return bool(file.data) and file.media_type != _PDF and b"\0" not in file.data


def _write_placeholder(media: Image | Audio | File, kind: str) -> Text:
    words = [kind]
    label = media.name or media.url[:_MAX_QUOTED_URL_LENGTH]
    if label:
        words.append(label)
    if media.media_type:
        words.append(f"({media.media_type})")
    return Text(f"[Omitted, as this model cannot read it: {' '.join(words)}]")
