"""The options of a call, and how they are checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, cast

import msgspec

from segue.core.errors import InputError, suggest
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.tools import ToolLike

Number = TypeVar("Number", int, float)
Level = Literal["off", "low", "medium", "high", "max"]
"""How hard a model reasons."""
FitFunction = Callable[[Sequence[Message], int], Sequence[Message]]
"""Chooses the messages to send, from the whole history and the number of tokens that there is room for."""
Fit = bool | Literal["recall", "window", "summary"] | FitFunction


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
    """What to do when a stream breaks after it has given output."""
    cache: bool | None
    """Whether to mark the prompt for the provider's cache, where that needs marks. Sessions do so by default.

    False also skips Segue's response cache.
    """
    extra: dict[str, Json] | None
    """Raw body fields, keyed by provider."""
    purpose: str | None
    """What the call is for. It chooses the model where none is named, and is a field of the ledger."""
    user: str | None
    project: str | None
    key: str | None
    """The name of the access key that the call is charged to. It is a label, never a provider's key."""
    tags: list[str] | None


class CommonOptions(Params, total=False):
    """The options of a call, a session or an agent, apart from `output`, which sets the reply's type."""

    model: str | None
    """`provider/model` or a route. If it is left out, the model of `purpose` answers."""
    system: str | None
    tools: Sequence[ToolLike] | None
    fit: Fit | None
    """How a history that outgrows the window is shortened: a strategy, or a function of messages and tokens."""


class Options(CommonOptions, total=False):
    """The options of a call, a session or an agent."""

    output: Any
    """A type or a JSON Schema. The validated answer is the reply's `output`."""


_PARAM_NAMES = Params.__optional_keys__
_OPTION_NAMES = Options.__optional_keys__
_PAYER_OPTIONS = ("user", "project", "key", "tags")
_SESSION_OPTIONS = ("approve", "max_steps", "tool_timeout", "max_result_tokens", "counter", "memory")
_FIT_STRATEGIES = (True, False, "recall", "window", "summary")
_ADVICE_FOR_UNKNOWN = {
    "stream": "Call `stream` or `astream` instead.",
    "response_format": "Use `output`, with a type or a JSON Schema.",
    "reasoning_effort": "Use `reasoning`.",
    "max_completion_tokens": "Use `max_tokens`.",
    "timeout": "Set `timeouts` and `retry.deadline` in the config.",
    **dict.fromkeys(_SESSION_OPTIONS, "Give it to `client.session` or `client.agent`."),
}


def validate_options(given: Mapping[str, Any]) -> Options:
    """Check a caller's options, and return those that are set, each in its one standard form.

    Raises:
        InputError: An option is unknown, or has a wrong value.
    """
    options = {name: value for name, value in given.items() if value is not None}
    if not _PARAM_NAMES.isdisjoint(options):
        options.update(_validate_params(options))
    for name, value in options.items():
        options[name] = _validate_option(name, value)
    return cast(Options, options)


def _validate_params(options: Json) -> Params:
    try:
        return msgspec.convert(options, Params)
    except msgspec.ValidationError as problem:
        advice = " Use off, low, medium, high or max." if "$.reasoning" in str(problem) else ""
        raise InputError(f"Bad option: {str(problem).replace('$.', '')}.{advice}") from None


def _validate_option(name: str, value: Any) -> Any:
    """Check what the types of `Params` cannot say about one option, and return its standard form."""
    if name in ("model", "system"):
        if not isinstance(value, str):
            raise InputError(f"{name} must be a string, not a {type(value).__name__}.")
    elif name not in _OPTION_NAMES:
        advice = _ADVICE_FOR_UNKNOWN.get(name) or f"{suggest(name, _OPTION_NAMES)} Raw fields go in `extra`.".lstrip()
        raise InputError(f"Unknown option {name}. {advice}")
    elif name in ("max_tokens", "fit_tokens") and value < 1:
        raise InputError(f"{name} must be at least 1.")
    elif name == "fit" and not (callable(value) or value in _FIT_STRATEGIES):
        raise InputError(f"Unknown fit {value!r}. Use True, False, recall, window, summary or a function.")
    elif name == "tool_choice" and isinstance(value, dict):
        return _read_tool_choice(value)
    elif name == "tools" and isinstance(value, Iterator):
        return list(value)  # A session and a batch read the tools again for each call.
    elif name == "stop" and isinstance(value, str):
        return [value]
    return value


def _read_tool_choice(choice: Json) -> Any:
    """Read the name or the mode from a `tool_choice` in the shape of OpenAI or Anthropic."""
    function = choice.get("function", choice)
    if isinstance(function, dict):
        return function.get("name") or choice.get("type")
    return function


def require_positive(name: str, value: Any, default: Number) -> Number:
    """Check that a setting is a number above zero, and a whole one if its default is. None stands for the default."""
    if value is None:
        return default
    if isinstance(value, (int, type(default))) and value > 0:
        return value
    kind = "whole number" if isinstance(default, int) else "number"
    raise InputError(f"{name} must be a {kind} above 0, not {value!r}.")


def pick_payer_options(options: Mapping[str, object]) -> Options:
    """Pick the options that say whom a call is charged to. Work that is done for the call has the same payer."""
    return cast(Options, {name: options[name] for name in _PAYER_OPTIONS if name in options})
