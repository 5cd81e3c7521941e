"""Server-sent events."""

from segue.core.errors import BadRequestError

MAX_EVENT = 64 << 20
"""Bytes in one event, or in a body that is not streamed. A generated picture takes some 10 MB."""


class ResponseTooLargeError(BadRequestError):
    """A response is past a size limit. It is not retried: the same request would most likely cause it again."""

    advice = "Check that base_url leads to a model's API."


class EventStream:
    """Cuts bytes into the data of events. Text is decoded later, so a character may be split between reads."""

    def __init__(self) -> None:
        self._unended: list[bytes] = []
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that `data` completes. Empty `data` is the end of the body."""
        chunk = data or b"\n\n"
        if self._after_cr and data[:1] == b"\n":
            chunk = chunk[1:]
        self._after_cr = data[-1:] == b"\r"
        self._size += len(chunk)
        if self._size > MAX_EVENT:
            raise ResponseTooLargeError(f"An event of the stream is larger than {MAX_EVENT >> 20} MB")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else None
        if lines and self._unended:
            lines[0] = b"".join([*self._unended, lines[0]])
            self._unended = []
        if rest:
            self._unended.append(rest)
        events, held = [], self._data
        for line in lines:
            if not line:
                self._size = 0
                if held:
                    if event := b"\n".join(held).strip():
                        events.append(event)
                    held.clear()
            elif line[:5] == b"data:":
                held.append(line[5:])
            # llama.cpp's older servers report a failure in an `error` field. The first line may carry a BOM.
            elif line.startswith((b"error:", b"\xef\xbb\xbfdata:")):
                held.append(line.partition(b":")[2])
        return events
