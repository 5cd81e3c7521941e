"""Sends a large request body without holding up the event loop."""

import asyncio

from aiohttp.abc import AbstractStreamWriter
from aiohttp.payload import Payload

_SLICE_BYTES = 256 * 1024


class LargeBody(Payload):
    """A request body that is written in slices, with a turn for other tasks after each. It is never copied whole.

    aiohttp's own choices both copy the whole body while the loop waits. It copies plain bytes twice, and warns about
    it. It measures a `BytesIO` with `getbuffer`, which makes a copy too.
    """

    _autoclose = True  # This tells aiohttp that there is nothing to close.

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self._body = body

    @property
    def size(self) -> int:
        """The body's length in bytes, for the `Content-Length` header."""
        return len(self._body)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._body.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await self.write_with_length(writer, None)

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        """Write the body, or only its first `content_length` bytes if that is given."""
        view = memoryview(self._body)[:content_length]
        for start in range(0, len(view), _SLICE_BYTES):
            if start > 0:
                await asyncio.sleep(0)  # `write` waits only when the socket is full, which a fast one never is.
            await writer.write(view[start : start + _SLICE_BYTES])
