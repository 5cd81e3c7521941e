"""One request to an inference endpoint, with the steps that all of those endpoints take."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from segue.calls.exchange import MALFORMED_DATA_ERRORS
from segue.calls.execute import execute, new_context
from segue.client import Client
from segue.core.errors import InputError
from segue.core.events import Sink
from segue.core.json import Json
from segue.core.offload import offload_if
from segue.core.options import Options, validate_options
from segue.core.requests import BaseRequest, ResultT
from segue.gateway.access.served_models import resolve_model
from segue.gateway.exchange import HttpExchange
from segue.gateway.formats.body import MAX_DEPTH
from segue.gateway.formats.inbound import InboundFormat
from segue.gateway.keys import Key

T = TypeVar("T")

_LARGE_BODY_SIZE = 512 * 1024
"""A smaller body is parsed within a few hundredths of a second, even if it consists of tiny messages."""
_HEADER_BY_LABEL = {"user": b"x-segue-user", "project": b"x-segue-project"}
"""The options that say whom a call is charged to, with the headers that override them."""
_MAX_LABEL_LENGTH = 500
_MAX_PROBLEM_LENGTH = 300


class InferenceCall(Struct, frozen=True):
    """A request that has been let in, and whose body has been read."""

    client: Client
    exchange: HttpExchange
    key: Key
    api_format: InboundFormat
    body: bytes

    @property
    def is_large(self) -> bool:
        """Whether work on all of the request's content belongs in a thread, to keep the event loop free."""
        return len(self.body) > _LARGE_BODY_SIZE

    async def parse_body(self, parse: Callable[[bytes], T]) -> T:
        """Run a parser on the body.

        Raises:
            InputError: Anything is wrong with the body.
        """
        try:
            return await offload_if(self.is_large, parse, self.body)
        except InputError:
            raise
        except RecursionError:
            raise InputError(f"The request is nested more than {MAX_DEPTH} levels deep.") from None
        except KeyError as missing:
            raise InputError(f"The request lacks the field {missing}.") from None
        except MALFORMED_DATA_ERRORS as problem:
            raise InputError(f"The request is malformed: {str(problem)[:_MAX_PROBLEM_LENGTH]}.") from None

    def build_options(self, model: str, caller_options: Json) -> Options:
        """Build the options of the call: the caller's own, the model as it is served, and whom the call is charged to.

        Raises:
            InputError: An option has a wrong value.
            HttpError: The model is not served, or the key may not use it.
        """
        unchecked = caller_options.copy()
        for label, header in _HEADER_BY_LABEL.items():
            value = self.exchange.get_header(header) if header in self.exchange.headers else unchecked.get(label)
            if value and isinstance(value, str):
                unchecked[label] = value[:_MAX_LABEL_LENGTH]

        options = validate_options(unchecked)
        options["model"] = resolve_model(self.client.runtime.snapshot, self.key, model)
        if self.key.name:
            options["key"] = self.key.name
        return options

    async def execute(self, request: BaseRequest[ResultT], sink: Sink | None = None) -> ResultT:
        """Call a model, within the key's budgets."""
        return await execute(request, new_context(self.client.runtime, request, sink, budgets=self.key.budgets))
