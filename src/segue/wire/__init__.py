"""The wire formats: how a request is written for each kind of API, and how its response is read.

Nothing here does I/O. To write a format of your own, start at `Format`.
"""

from segue.wire.format import Decoder, Format, Framer, get_format, register_format
from segue.wire.reply_builder import ReplyBuilder

__all__ = ["Decoder", "Format", "Framer", "ReplyBuilder", "get_format", "register_format"]
