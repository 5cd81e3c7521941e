"""How a session or an agent works, beside the options of its calls."""

import difflib
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from segue.agent.tool_runner import Approve, ToolRunner
from segue.core.errors import InputError
from segue.core.options import CommonOptions, Options, require_positive, validate_options
from segue.handoff.window import Counter
from segue.memory.extraction import MemoryExtractor

_DEFAULT_MAX_STEPS = 25
_DEFAULT_TOOL_TIMEOUT = 120.0
_DEFAULT_MAX_RESULT_TOKENS = 25_000
_CLOSE_SPELLING = 0.85


class SessionOptions(CommonOptions, total=False):
    """The options of a session or an agent, with those of its calls."""

    approve: Approve | None
    """Decides on each tool call before it runs."""
    max_steps: int
    """The most calls to the model in one turn. The default is 25."""
    tool_timeout: float
    """Seconds that a tool may take. The default is 120."""
    max_result_tokens: int
    """A longer tool result keeps only its start and its end. The default is 25,000."""
    counter: Counter | None
    """Counts the tokens of a text exactly."""
    memory: bool
    """Whether to remember lasting facts about the `user`, and recall them."""


class TurnSettings(Struct, frozen=True, kw_only=True):
    """The checked options that only a session or an agent has."""

    tool_runner: ToolRunner
    max_steps: int
    counter: Counter | None
    extractor: MemoryExtractor | None
    """Learns and holds long-term memories, if `memory` is on."""
    name: str | None
    """The agent's name, for traces."""


def split_session_options(
    given: Mapping[str, Any], extractor: MemoryExtractor, name: str | None = None
) -> tuple[TurnSettings, Options]:
    """Check a session's or an agent's options, and split them into its own settings and the options of its calls.

    Raises:
        InputError: An option is unknown, or has a wrong value.
    """
    known = SessionOptions.__optional_keys__
    for option in given.keys() - known - {"output"}:
        if close := difflib.get_close_matches(option, known, 1, _CLOSE_SPELLING):
            raise InputError(f"Unknown option {option}. Did you mean {close[0]}?")
    for option in ("approve", "counter"):
        if given.get(option) is not None and not callable(given[option]):
            raise InputError(f"{option} must be a function.")
    rest = dict(given)
    tool_runner = ToolRunner(
        rest.pop("approve", None),
        require_positive("tool_timeout", rest.pop("tool_timeout", None), _DEFAULT_TOOL_TIMEOUT),
        require_positive("max_result_tokens", rest.pop("max_result_tokens", None), _DEFAULT_MAX_RESULT_TOKENS),
    )
    settings = TurnSettings(
        tool_runner=tool_runner,
        max_steps=require_positive("max_steps", rest.pop("max_steps", None), _DEFAULT_MAX_STEPS),
        counter=rest.pop("counter", None),
        extractor=extractor if rest.pop("memory", False) else None,
        name=name,
    )
    return settings, validate_options(rest)
