"""What a caller asks for."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

import msgspec
from msgspec import Struct

from segue.core.errors import InputError, suggest
from segue.core.inputs import Input, to_messages
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.passthrough import Passthrough
from segue.core.schemas import schema_of, validate_schema
from segue.core.tools import Tool, ToolLike, as_tool

N = TypeVar("N", int, float)
Level = Literal["off", "low", "medium", "high", "max"]
Fit = bool | Literal["recall", "window", "summary"] | Callable[[Sequence[Message], int], Sequence[Message]]


class Params(TypedDict, total=False):
    """The options that are plain data, so that a route can give them defaults. Segue sends none of its own."""

    temperature: float | None
    top_p: float | None
    max_tokens: int | None
    stop: str | list[str] | None
    tool_choice: str | Json | None
    """`auto`, `none`, `required` or a tool's name."""
    reasoning: Level | None
    fit_tokens: int | None
    """Fit the history to this many tokens, where that is less than the window allows."""
    on_break: Literal["restart", "continue", "fail"] | None
    """What to do when a stream breaks after output."""
    cache: bool | None
    """Mark the prompt for the provider's cache, where it needs marks. Sessions do so by default.

    False also passes the response cache by.
    """
    extra: dict[str, Json] | None
    """Raw body fields, keyed by provider."""
    purpose: str | None
    user: str | None
    project: str | None
    key: str | None
    """The name of the gateway key that the call is booked to."""
    tags: list[str] | None


class Settings(Params, total=False):
    """The options of a call, a session or an agent, apart from `output`, which sets the reply's type."""

    model: str | None
    """`provider/model` or a route. Left out: the model of `purpose`."""
    system: str | None
    tools: Sequence[ToolLike] | None
    fit: Fit | None
    """How a history that outgrows the window is shortened: a strategy, or a function of messages and tokens."""


class Options(Settings, total=False):
    """The options of a call, a session or an agent."""

    output: Any
    """A type or a JSON Schema. The validated answer is the reply's `output`."""


_PARAMS, _OPTIONS = Params.__optional_keys__, Options.__optional_keys__
_ELSEWHERE = {
    "stream": "Call `stream` or `astream` instead.",
    "response_format": "Use `output`, with a type or a JSON Schema.",
    "reasoning_effort": "Use `reasoning`.",
    "max_completion_tokens": "Use `max_tokens`.",
    "timeout": "Set `timeouts` and `retry.deadline` in the config.",
} | dict.fromkeys(
    ("approve", "max_steps", "tool_timeout", "max_result_tokens", "counter", "memory"),
    "Give it to `client.session` or `client.agent`.",
)
_CHOICES = ("auto", "none", "required")


class Request(Struct, frozen=True):
    """One call, in no provider's format."""

    messages: list[Message]
    tools: tuple[Tool, ...] = ()
    options: Options = {}
    schema: Json | None = None
    """The JSON Schema that the answer must follow."""
    session: str | None = None
    passthrough: Passthrough | None = None

    def question(self) -> int:
        """Where the newest user message is, or -1."""
        return next((at for at in range(len(self.messages) - 1, -1, -1) if self.messages[at].role == "user"), -1)


def attribution(options: Options) -> Options:
    """The options that say whom a call is booked to. Work that is done for a call is booked in the same way."""
    given: Any = options
    return {name: given[name] for name in ("user", "project", "key", "tags") if name in given}  # type: ignore[return-value]


def validate_options(given: Mapping[str, Any]) -> Options:
    """The options that are set, or an `InputError` that names the wrong one."""
    options: Any = {name: value for name, value in given.items() if value is not None}
    if not _PARAMS.isdisjoint(options):
        try:
            options |= msgspec.convert(options, Params)
        except msgspec.ValidationError as problem:
            levels = " Use off, low, medium, high or max." if "$.reasoning" in str(problem) else ""
            raise InputError(f"Bad option: {str(problem).replace('$.', '')}.{levels}") from None
    for name, value in options.items():
        if name in ("model", "system"):
            if not isinstance(value, str):
                raise InputError(f"{name} must be a string, not a {type(value).__name__}.")
        elif name not in _OPTIONS:
            hint = _ELSEWHERE.get(name) or f"{suggest(name, _OPTIONS)} Raw fields go in `extra`.".lstrip()
            raise InputError(f"Unknown option {name}. {hint}")
        elif name in ("max_tokens", "fit_tokens") and value < 1:
            raise InputError(f"{name} must be at least 1.")
        elif name == "fit" and not (callable(value) or value in (True, False, "recall", "window", "summary")):
            raise InputError(f"Unknown fit {value!r}. Use True, False, recall, window, summary or a function.")
        elif name == "tool_choice" and isinstance(value, dict):
            chosen = value.get("function", value)
            options[name] = (chosen.get("name") or value.get("type")) if isinstance(chosen, dict) else chosen
        elif name == "tools" and isinstance(value, Iterator):  # A session and a batch read them for each call.
            options[name] = list(value)
        elif name == "stop" and isinstance(value, str):
            options[name] = [value]
    return options  # type: ignore[no-any-return]


def require_positive(name: str, value: Any, default: N) -> N:
    """A setting that is a number above zero, and a whole one if its default is."""
    if value is None:
        return default
    if isinstance(value, (int, type(default))) and value > 0:
        return value
    raise InputError(f"{name} must be a {'whole ' * isinstance(default, int)}number above 0, not {value!r}.")


def resolve_tools(given: object, options: Options) -> tuple[Tool, ...]:
    """The tools of a call, checked against each other and against its `tool_choice`."""
    if not given and "tool_choice" not in options:
        return ()
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError("`tools` takes a list of tools.")
    tools = tuple(map(as_tool, given))
    names = Counter([tool.name for tool in tools])
    if len(names) < len(tools):
        raise InputError(f"Two tools are named {names.most_common(1)[0][0]}.")
    if (choice := options.get("tool_choice", "auto")) not in (*_CHOICES, *names):
        raise InputError(f"tool_choice names no tool.{suggest(choice, [*_CHOICES, *names])}")
    return tools


def build_request(messages: Input, options: Options, session: str | None = None) -> Request:
    """A request from what the caller passed. `options` have been `checked`."""
    output = options.get("output")
    schema = None if output is None else validate_schema(output) if isinstance(output, dict) else schema_of(output)
    return Request(to_messages(messages), resolve_tools(options.get("tools") or (), options), options, schema, session)
