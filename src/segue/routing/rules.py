"""Rules that pick a route from what a request holds."""

import inspect
import pkgutil
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from segue.config.settings import Rule
from segue.core import tokens
from segue.core.copies import copy_json, copy_messages, copy_tool
from segue.core.messages import Media, Message, Text, ToolResult
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.requests import BaseRequest, Request, messages_of

Classify = Callable[[str, dict[str, str]], Awaitable[str | None]]
"""Takes a text and labels with their descriptions. Gives the label that fits, or None if that cannot be told."""

_LONG_TEXT = 100_000
"""The number of characters from which searching a text belongs in a thread."""
_CODE = re.compile(
    r"```|Traceback \(most recent|^[ \t]*(def \w+\(|class \w+.*[:{]$|import [\w.]+;?$|from [\w.]+ import "
    r"|#include ?[<\"]|(function|func|fn) \w+\(|(const|let|var) \w+ ?=|SELECT .{1,200} FROM )|\) ?(=>|\{)|[;{}]$",
    re.M,
)


class _ConditionFailed(Exception):
    """One of a rule's conditions does not hold."""


async def choose_rule(
    rules: Sequence[Rule], request: BaseRequest[Any], classify: Classify | None
) -> tuple[str, str] | None:
    """Find the first rule that holds. Return the route that it names, and a sentence that says why."""
    text = request.text
    is_large = len(text) > _LONG_TEXT or len(messages_of(request)) > MANY_ITEMS
    was_classified = False
    label = None
    for number, rule in enumerate(rules, 1):
        try:
            reasons = await offload_if(is_large, _check_conditions, rule, request, text)
            if rule.function:
                reasons.append(await _check_function(rule.function, request))
        except _ConditionFailed:
            continue
        if rule.label:
            # The classifier costs a call, so it is asked once, and only if no earlier rule has settled the matter.
            if classify and not was_classified:
                descriptions_by_label = {other.name or other.use: other.label for other in rules if other.label}
                label = await classify(text, descriptions_by_label)
            was_classified = True
            if label != (rule.name or rule.use):
                continue
            reasons.append(f"it was classified as {label}")
        if not reasons:
            no_answer = ", and the classifier gave no answer" if was_classified and label is None else ""
            reasons.append(f"no other rule holds{no_answer}")
        return rule.use, f"rule {rule.name or number} chose {rule.use}, as {' and '.join(reasons)}"
    return None


def find_media_kinds(messages: Sequence[Message]) -> set[type]:
    """Find the kinds of media in a conversation, such as `Image`. A text file does not count."""
    kinds: set[type] = set()
    for message in messages:
        for part in message.parts:
            if type(part) is Text or (type(part) is ToolResult and type(part.content) is str):
                continue
            for inner in part.parts if isinstance(part, ToolResult) else (part,):
                if isinstance(inner, Media) and not inner.media_type.startswith("text/"):
                    kinds.add(type(inner))
    return kinds


def _check_conditions(rule: Rule, request: BaseRequest[Any], text: str) -> list[str]:
    """Check the conditions that a rule states as data, and give one reason for each."""
    messages = messages_of(request)
    reasons = []
    if rule.keywords:
        reasons.append(_check_keywords(rule.keywords, text))
    if rule.regex:
        _require(re.search(rule.regex, text) is not None)
        reasons.append(f"the request matches {rule.regex!r}")
    if rule.code is not None:
        reasons.append(_check_presence("code", rule.code, _CODE.search(text) is not None))
    if rule.media is not None:
        reasons.append(_check_presence("media", rule.media, bool(find_media_kinds(messages))))
    if rule.tools is not None:
        reasons.append(_check_presence("tools", rule.tools, isinstance(request, Request) and bool(request.tools)))
    if rule.min_input is not None or rule.max_input is not None:
        reasons.append(_check_size("input", tokens.estimate_text(text), rule.min_input, rule.max_input))
    if rule.min_history is not None or rule.max_history is not None:
        size = sum(map(tokens.estimate_message, messages)) if messages else tokens.estimate_text(text)
        reasons.append(_check_size("history", size, rule.min_history, rule.max_history))
    return reasons


def _require(condition: bool) -> None:
    if not condition:
        raise _ConditionFailed


def _check_keywords(keywords: Sequence[str], text: str) -> str:
    folded = text.casefold()
    for keyword in keywords:
        if keyword and _has_word(folded, keyword.casefold()):
            return f"the request has the keyword {keyword!r}"
    raise _ConditionFailed


def _has_word(text: str, word: str) -> bool:
    # An English keyword must not match inside a longer word. Chinese has no spaces to go by.
    before = "(?<![a-z0-9])" if word[0].isascii() and word[0].isalnum() else ""
    after = "(?![a-z0-9])" if word[-1].isascii() and word[-1].isalnum() else ""
    return word in text and re.search(f"{before}{re.escape(word)}{after}", text) is not None


def _check_presence(name: str, is_wanted: bool, is_present: bool) -> str:
    _require(is_present == is_wanted)
    return f"the request has {name}" if is_present else f"the request has no {name}"


def _check_size(name: str, size: int, minimum: int | None, maximum: int | None) -> str:
    _require(minimum is None or size >= minimum)
    _require(maximum is None or size <= maximum)
    return f"the {name} has about {size} tokens"


async def _check_function(given: Any, request: BaseRequest[Any]) -> str:
    """Ask a user's function, which is given by itself or as `module:name`, and may be async."""
    function = pkgutil.resolve_name(given) if isinstance(given, str) else given
    is_large = len(messages_of(request)) > MANY_ITEMS
    verdict = function(await offload_if(is_large, _copy_for_function, request))
    if inspect.isawaitable(verdict):
        verdict = await verdict
    _require(bool(verdict))
    return f"{getattr(function, '__name__', 'its function')} said so"


def _copy_for_function(request: BaseRequest[Any]) -> Request:
    """Make the `segue.Request` that a rule's function takes, whatever the kind of call. Changing it changes nothing."""
    options = copy_json(request.options)
    if not isinstance(request, Request):
        options["purpose"] = request.purpose
        return Request([Message.of("user", request.text)], options=options, session=request.session)
    tools = tuple(map(copy_tool, request.tools))
    schema = copy_json(request.schema)
    return Request(copy_messages(request.messages), tools, schema, options=options, session=request.session)
