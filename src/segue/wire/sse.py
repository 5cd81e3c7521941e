"""The framer for server-sent events, and the size limit that all framers share."""

from segue.core.errors import BadRequestError

MAX_EVENT_MB = 64
MAX_EVENT = MAX_EVENT_MB * 1024 * 1024
"""The most bytes in one event, or in a body that is not streamed. A generated picture takes about 10 MB."""

_CR = ord("\r")
_LF = ord("\n")
_DATA_FIELDS = (
    b"data",
    b"error",  # Older llama.cpp servers report a failure in this field.
    b"\xef\xbb\xbfdata",  # The first line may start with a byte order mark.
)


class ResponseTooLargeError(BadRequestError):
    """A response is over a size limit. It is not retried: the same request would most likely cause it again."""

    advice = "Check that base_url leads to a model's API."


class SseFramer:
    """The `Framer` for server-sent events. It returns the data of each event, and ignores names, ids and comments.

    It works on bytes and decodes no text, so a character may be split between two reads.
    """

    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        """The pieces of a line whose end has not arrived."""
        self._data_lines: list[bytes] = []
        """The data of the current event, line by line."""
        self._event_size = 0
        self._ended_with_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """Take the next bytes of the body, and return the events that are now complete. Empty bytes end the body."""
        if not data:
            data = b"\n\n"  # Some servers do not end their last event.
            self._ended_with_cr = False
        last_byte = data[-1]
        if self._ended_with_cr:
            data = data.removeprefix(b"\n")  # This is the second half of a CRLF that was split between reads.
        self._ended_with_cr = last_byte == _CR

        self._event_size += len(data)
        if self._event_size > MAX_EVENT:
            raise ResponseTooLargeError(f"An event of the stream is larger than {MAX_EVENT_MB} MB")

        lines = data.splitlines()
        ends_inside_line = last_byte != _LF and last_byte != _CR
        if ends_inside_line or self._unfinished_line:
            self._join_split_lines(lines, ends_inside_line)

        events = []
        data_lines = self._data_lines
        for line in lines:
            if not line:  # An empty line ends the event.
                self._event_size = 0
                event = b"\n".join(data_lines).strip()
                data_lines.clear()
                if event:
                    events.append(event)
                continue
            field, colon, value = line.partition(b":")
            if colon and field in _DATA_FIELDS:
                data_lines.append(value)
        return events

    def _join_split_lines(self, lines: list[bytes], ends_inside_line: bool) -> None:
        """Change `lines` so that all are whole: complete the first from earlier reads, and keep back a cut last one."""
        cut_line = lines.pop() if ends_inside_line else b""
        if lines and self._unfinished_line:
            lines[0] = b"".join([*self._unfinished_line, lines[0]])
            self._unfinished_line = []
        if cut_line:
            self._unfinished_line.append(cut_line)
