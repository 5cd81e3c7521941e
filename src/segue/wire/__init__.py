"""The wire formats. Bytes and values go in and come out; nothing here does I/O."""

from segue.wire.format import Decoder, Format, get_format, register_format
from segue.wire.reply_builder import ReplyBuilder

__all__ = ["Decoder", "Format", "ReplyBuilder", "get_format", "register_format"]
