"""The kinds of call. To add one, write its request, its result and its `Operation` in a file here, and list it."""

from collections.abc import Callable
from typing import Any

from segue.calls.context import CallContext
from segue.calls.operation import Operation
from segue.calls.operations.chat.operation import ChatOperation
from segue.calls.operations.embed import EmbedOperation, EmbedRequest
from segue.calls.operations.image import ImageOperation, ImageRequest
from segue.core.requests import Request
from segue.routing.plan import Plan

OPERATIONS: dict[type, Callable[[Any, Plan, CallContext], Operation[Any, Any]]] = {
    Request: ChatOperation,
    EmbedRequest: EmbedOperation,
    ImageRequest: ImageOperation,
}
"""The operation for each type of request."""
