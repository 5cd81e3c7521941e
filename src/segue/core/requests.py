"""What a caller asks for."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import msgspec
from msgspec import Struct

from segue.core.errors import InputError
from segue.core.inputs import Input, to_messages
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.passing import Passed
from segue.core.schemas import schema_of
from segue.core.tools import Tool, ToolLike, as_tool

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
    passed: Passed
    """The gateway's: the rest of its caller's request."""


class Request(Struct, frozen=True):
    """One call, in no provider's format."""

    messages: Sequence[Message]
    tools: tuple[Tool, ...] = ()
    options: Options = {}
    schema: Json | None = None
    """The JSON Schema that the answer must follow."""
    session: str | None = None

    def question(self) -> int:
        """Where the newest user message is, or -1."""
        return next((at for at in range(len(self.messages) - 1, -1, -1) if self.messages[at].role == "user"), -1)


def booking(options: Options) -> Options:
    """The options that say whom a call is booked to. Work that is done for a call is booked in the same way."""
    given: Any = options
    return {name: given[name] for name in ("user", "project", "key", "tags") if name in given}  # type: ignore[return-value]


def suggest(name: object, known: Iterable[str], count: int = 1) -> str:
    """A sentence that names the nearest of `known`, or all of them where they are few."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(str(name), known, n=count):
        return f" Did you mean {' or '.join(nearest)}?"
    return f" Choose from: {', '.join(known)}." if 0 < len(known) < 40 else ""


def checked(given: Mapping[str, Any]) -> Options:
    """The options that are set, or an `InputError` that names the wrong one."""
    options: Any = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - Options.__optional_keys__:
        raise InputError(f"Unknown option {name}.{suggest(name, Options.__optional_keys__)} Raw fields go in `extra`.")
    try:
        options |= msgspec.convert(options, Params)
    except msgspec.ValidationError as problem:
        levels = " Use off, low, medium, high or max." if "$.reasoning" in str(problem) else ""
        raise InputError(f"Bad option: {str(problem).replace('$.', '')}.{levels}") from None
    for name in ("max_tokens", "fit_tokens"):
        if options.get(name, 1) < 1:
            raise InputError(f"{name} must be at least 1.")
    for name in ("model", "system"):
        if not isinstance(options.get(name, ""), str):
            raise InputError(f"{name} must be a string, not a {type(options[name]).__name__}.")
    if not (callable(fit := options.get("fit", True)) or fit in (True, False, "recall", "window", "summary")):
        raise InputError(f"Unknown fit {fit!r}. Use True, False, recall, window, summary or a function.")
    if isinstance(choice := options.get("tool_choice"), dict):
        options["tool_choice"] = choice.get("function", choice).get("name") or choice.get("type")
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    return options  # type: ignore[no-any-return]


def build(messages: Input, options: Options, session: str | None = None) -> Request:
    """A request from what the caller passed. `options` have been `checked`."""
    given = options.get("tools") or ()
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError("`tools` takes a list of tools.")
    tools = tuple([as_tool(item) for item in given])
    names = [tool.name for tool in tools]
    if len(set(names)) < len(names):
        raise InputError(f"Two tools are named {next(name for name in names if names.count(name) > 1)}.")
    choice = options.get("tool_choice", "auto")
    if choice not in ("auto", "none", "required") and choice not in names:
        raise InputError(f"tool_choice names no tool.{suggest(choice, ['auto', 'none', 'required', *names])}")
    output = options.get("output")
    schema = output if output is None or isinstance(output, dict) else schema_of(output)
    return Request(to_messages(messages), tools, options, schema, session)
