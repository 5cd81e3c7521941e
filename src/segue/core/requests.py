"""What a caller asks for."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from segue.core.errors import InputError, suggest
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.options import Options
from segue.core.passthrough import Passthrough
from segue.core.replies import CallResult, Reply
from segue.core.schemas import schema_of, validate_schema
from segue.core.tools import Tool, as_tool

ResultT = TypeVar("ResultT", bound=CallResult)

_TOOL_CHOICE_MODES = ("auto", "none", "required")


class BaseRequest(Struct, Generic[ResultT], frozen=True, kw_only=True):
    """What every kind of request has, and all that routing needs of it. The type parameter is that of its result."""

    default_purpose: ClassVar[str] = "main"

    options: Options = {}
    session: str | None = None
    """The id of the session that it belongs to."""
    passthrough: Passthrough | None = None
    """What a caller wrote in one API format beyond the rest of this request."""

    @property
    def purpose(self) -> str:
        """What the call is for, such as `main`, `summary` or `embed`."""
        return self.options.get("purpose") or self.default_purpose

    @property
    def text(self) -> str:
        """The newest thing that the user asks, which a route's rules look at."""
        return ""


class Request(BaseRequest[Reply], frozen=True):
    """A request for a model's next message, in no provider's format."""

    messages: list[Message]
    tools: tuple[Tool, ...] = ()
    schema: Json | None = None
    """The JSON Schema that the answer must follow."""

    def find_last_user_position(self) -> int:
        """Find the position of the newest user message, or -1 if there is none."""
        for position in reversed(range(len(self.messages))):
            if self.messages[position].role == "user":
                return position
        return -1

    @property
    def text(self) -> str:
        """The text of the newest user message."""
        position = self.find_last_user_position()
        return self.messages[position].text if position >= 0 else ""


def messages_of(request: BaseRequest[Any]) -> Sequence[Message]:
    """Get the conversation of a request. Only a chat request has one."""
    return request.messages if isinstance(request, Request) else ()


def build_request(messages: list[Message], options: Options, session: str | None = None) -> Request:
    """Build a chat request from messages and validated options.

    Raises:
        InputError: A tool or the `output` is malformed.
    """
    schema = _schema_for_output(options.get("output"))
    tools = resolve_tools(options.get("tools") or (), options)
    return Request(messages, tools, schema, options=options, session=session)


def _schema_for_output(output: Any) -> Json | None:
    if output is None:
        return None
    return validate_schema(output) if isinstance(output, dict) else schema_of(output)


def resolve_tools(given: object, options: Options) -> tuple[Tool, ...]:
    """Turn functions and dicts into tools, and check them against each other and against `tool_choice`."""
    if not given and "tool_choice" not in options:
        return ()
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError("`tools` takes a list of tools.")
    tools = tuple(map(as_tool, given))
    names = [tool.name for tool in tools]
    if len(set(names)) < len(names):
        repeated, _ = Counter(names).most_common(1)[0]
        raise InputError(f"Two tools are named {repeated}.")
    choice = options.get("tool_choice", "auto")
    choices = [*_TOOL_CHOICE_MODES, *names]
    if choice not in choices:
        raise InputError(f"tool_choice names no tool.{suggest(choice, choices)}")
    return tools
