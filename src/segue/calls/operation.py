"""The interface that each kind of call implements. `execute` adds routes, failover, limits and budgets."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol, TypeVar

from segue.calls.attempt import ActiveAttempt
from segue.core.errors import Error, ProviderError
from segue.core.records import Usage
from segue.core.replies import CallResult
from segue.core.requests import BaseRequest
from segue.routing.targets import Target

RequestT = TypeVar("RequestT", bound=BaseRequest[Any])
ResultT = TypeVar("ResultT", bound=CallResult)


class Operation(Protocol[RequestT, ResultT]):
    """One call of one kind, such as chat. It is made from the request, the plan and the context.

    `execute` calls `prepare` once. Then, until `is_finished`, the attempt loop calls `send` at one target after
    another, and the answer goes to `accept`. At last `build_result` gives what the caller gets.

    Inherit from this class to get the methods that have a default.
    """

    name: ClassVar[str]
    """What traces call it, in the words of OpenTelemetry's conventions."""
    request: RequestT
    is_finished: bool = False
    """Whether no further request is needed."""

    async def prepare(self) -> None:
        """Do what comes once, before the first request. It may narrow the plan."""

    def lacks_capability(self, target: Target) -> bool:
        """Tell whether a target lacks something that the request needs. Such targets are tried last."""
        return False

    def estimate_usage(self, target: Target) -> Usage:
        """Estimate the next request's input, and the output that it asks for, for the target's rate limits."""

    def estimate_max_cost(self, target: Target) -> float | None:
        """Compute the US dollars to reserve for the next request, or None where the price is unknown."""

    async def find_cached(self) -> ResultT | None:
        """Find an answer to the next request that needs no attempt."""
        return None

    async def send(self, attempt: ActiveAttempt) -> ResultT:
        """Send the next request to one target, and read its answer.

        Call the attempt's `add_changes` and `record_usage`. The answer gets its changes and its usage from there.

        Raises:
            ProviderError: The provider refused or failed.
            ConfigError: This target cannot do it. Another may.
        """

    async def recover(self, target: Target, error: ProviderError) -> bool:
        """Learn from a failed attempt. Return True if the request has changed, and so is worth sending again."""
        return False

    def list_private_texts(self) -> Iterable[str]:
        """List the user's texts, the newest first, so that an error which quotes them can be cleaned."""

    async def accept(self, answer: ResultT) -> None:
        """Take the answer to a request, and set `is_finished` if it was the last."""

    def give_up(self, error: Error) -> None:
        """Learn that a request got no answer. Raise, unless the earlier answers make a result that is worth having."""
        raise error

    def build_result(self) -> ResultT:
        """Make the call's result from the answers."""
