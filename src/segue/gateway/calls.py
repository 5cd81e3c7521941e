"""What the endpoints that call a model share."""

import bisect
import itertools
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from segue.calls.exchange import MALFORMED_DATA_ERRORS
from segue.calls.execute import execute, new_context
from segue.client import Client
from segue.core.errors import InputError
from segue.core.events import Sink
from segue.core.json import Json
from segue.core.replies import Attempt, Change, total_cost
from segue.core.requests import BaseRequest, Options, Result, validate_options
from segue.gateway.errors import HttpError
from segue.gateway.formats.body import MAX_DEPTH
from segue.gateway.guards import model_for
from segue.gateway.http import Exchange
from segue.gateway.keys import Key

T = TypeVar("T")

MAX_VALUES = 300_000
"""Objects and arrays in one body. A million tokens of dense JSON hold a third as many."""
_CHANGES = 3000
"""Bytes in the header of changes. nginx allows 4 KB for all headers."""


class GatewayCall(Struct):
    """A request that has been let in."""

    client: Client
    exchange: Exchange
    key: Key
    body: bytes
    fail: Callable[[HttpError], Awaitable[None]] | None = None
    """Ends a stream that has begun with an error."""

    def parsed(self, read: Callable[..., T], *more: Any) -> T:
        """What `read` makes of the body. Whatever is wrong with that is an `InputError`."""
        body = self.body.removeprefix(b"\xef\xbb\xbf")
        if len(body) > 2 * MAX_VALUES and body.count(b"{") + body.count(b"[") > MAX_VALUES:
            raise InputError(f"The request holds more than {MAX_VALUES:,} objects and arrays.")
        try:
            return read(body, *more)
        except InputError:
            raise
        except RecursionError:
            raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
        except KeyError as missing:
            raise InputError(f"The request lacks the field {missing}.") from None
        except MALFORMED_DATA_ERRORS as problem:
            raise InputError(f"The request is malformed: {str(problem)[:300]}.") from None

    async def execute(self, request: BaseRequest[Result], sink: Sink | None = None) -> Result:
        """Make a call within the key's budgets."""
        return await execute(request, new_context(self.client.runtime, request, sink, budgets=self.key.budgets))

    def options(self, model: str, given: Json) -> Options:
        """A call's options, with the model as it is served, and booked to the caller."""
        headers = self.exchange.headers
        for name, header in (("user", b"x-segue-user"), ("project", b"x-segue-project")):
            if value := self.exchange.header(header) if header in headers else given.get(name):
                given[name] = value[:500] if isinstance(value, str) else value
        options = validate_options(given) | {"model": model_for(self.client.runtime.snapshot, self.key, model)}
        return options | {"key": self.key.name} if self.key.name else options


def reported(
    model: str, attempts: int, changes: Sequence[Change], cost: float | None = None
) -> list[tuple[bytes, bytes]]:
    """The headers that tell how a call went."""
    headers = [(b"x-segue-model", model.encode("unicode_escape")), (b"x-segue-attempts", b"%d" % attempts)]
    if changes:
        # The standard library's JSON is ASCII, which keeps any text within the header.
        lines = [json.dumps(f"{change.kind}: {change}"[:300]) for change in changes]
        fitting = bisect.bisect(list(itertools.accumulate(len(line) + 2 for line in lines)), _CHANGES)
        lines[fitting:] = ['"and more"'] if fitting < len(lines) else []
        headers.append((b"x-segue-changes", f"[{', '.join(lines)}]".encode()))
    return headers if cost is None else [*headers, (b"x-segue-cost", b"%.9f" % cost)]


def reported_all(model: str, attempts: Sequence[Attempt], changes: Sequence[Change]) -> list[tuple[bytes, bytes]]:
    """The headers for a call that is over."""
    return reported(model, len(attempts), changes, total_cost(list(attempts)))
