"""The contenders: one module for each column of the library's table.

Each module has the same four functions. They take the upstream's URL, set up a client once, and return a function that
makes one call and returns the reply's text:

- `make_async_call` and `make_sync_call` send a small prompt.
- `make_stream_call` sends that prompt, and reads the reply as a stream.
- `make_history_call` also takes tools, and returns a `HistoryCall`.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from benchmarks.workloads import Json

AsyncCall = Callable[[], Awaitable[str]]
SyncCall = Callable[[], str]


class HistoryCall(NamedTuple):
    """How a contender sends a long history. Only `send` is measured."""

    send: Callable[[Any], Awaitable[str]]
    """Sends what `convert` returned, and returns the reply's text."""
    convert: Callable[[list[Json]], Any] = list
    """Turns Chat Completions messages into the contender's own kind of input. By default they stay dicts."""
