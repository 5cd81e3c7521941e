"""The wire formats. Bytes and values go in and come out; nothing here does I/O."""

from segue.wire.draft import Draft
from segue.wire.format import Decoder, Format, get_format, register_format

__all__ = ["Decoder", "Draft", "Format", "get_format", "register_format"]
