"""Rules that pick a route from what a request holds."""

import inspect
import pkgutil
import re
from collections.abc import Awaitable, Callable, Sequence

from segue.config.settings import Rule
from segue.core import tokens
from segue.core.messages import Media, Message, ToolResult
from segue.core.requests import Request

Classify = Callable[[str, dict[str, str]], Awaitable[str | None]]
"""From a text and labels with their descriptions, to the label that fits; None if that cannot be told."""

_CODE = re.compile(
    r"```|Traceback \(most recent|^[ \t]*(def \w+\(|class \w+.*[:{]$|import [\w.]+;?$|from [\w.]+ import "
    r"|#include ?[<\"]|(function|func|fn) \w+\(|(const|let|var) \w+ ?=|SELECT .{1,200} FROM )|\) ?(=>|\{)|[;{}]$",
    re.M,
)


def media_in(messages: Sequence[Message]) -> set[type]:
    """The kinds of media in a conversation."""
    return {kind for message in messages for kind in _media(message)}


def _media(message: Message) -> tuple[type, ...]:
    parts = [inner for part in message.parts for inner in (part.parts if isinstance(part, ToolResult) else (part,))]
    return tuple(type(part) for part in parts if isinstance(part, Media) and not part.media_type.startswith("text/"))


async def choose(rules: Sequence[Rule], request: Request, classify: Classify) -> tuple[Rule, str] | None:
    """The first rule that holds, and why."""
    at = request.question()
    text = request.messages[at].text if at >= 0 else ""
    label: str | None = ""
    for n, rule in enumerate(rules, 1):
        reasons = await _reasons(rule, request, text)
        if reasons is not None and rule.label:
            if label == "":  # Asked once, and only when no earlier rule has settled the matter.
                label = await classify(text, {r.name or r.use: r.label for r in rules if r.label})
            reasons = [*reasons, f"it was classified as {label}"] if label == (rule.name or rule.use) else None
        if reasons is not None:
            default = "no other rule holds" + (", and the classifier gave no answer" if label is None else "")
            return rule, f"rule {rule.name or n} chose {rule.use}, as {' and '.join(reasons) or default}"
    return None


async def _reasons(rule: Rule, request: Request, text: str) -> list[str] | None:
    """One reason for each of the rule's conditions; None if one fails."""
    reasons = []
    if rule.keywords:
        lowered = text.casefold()
        if not (word := next((word for word in rule.keywords if _has_word(lowered, word.casefold())), None)):
            return None
        reasons.append(f"the request has the keyword {word!r}")
    if rule.regex:
        if not re.search(rule.regex, text):
            return None
        reasons.append(f"the request matches {rule.regex!r}")
    flags: dict[str, Callable[[], object]] = {
        "code": lambda: _CODE.search(text),
        "media": lambda: media_in(request.messages),
        "tools": lambda: request.tools,
    }
    for name, present in flags.items():
        if (wanted := getattr(rule, name)) is not None:
            if bool(present()) != wanted:
                return None
            reasons.append(f"the request has {'' if wanted else 'no '}{name}")
    for name, least, most in (
        ("input", rule.min_input, rule.max_input),
        ("history", rule.min_history, rule.max_history),
    ):
        if least is not None or most is not None:
            size = (
                tokens.estimate_text(text) if name == "input" else sum(map(tokens.estimate_message, request.messages))
            )
            if size < (least or 0) or (most is not None and size > most):
                return None
            reasons.append(f"the {name} has about {size} tokens")
    if rule.function:
        function = pkgutil.resolve_name(rule.function) if isinstance(rule.function, str) else rule.function
        verdict = function(request)
        if not (await verdict if inspect.isawaitable(verdict) else verdict):
            return None
        reasons.append(f"{getattr(function, '__name__', 'its function')} said so")
    return reasons


def _has_word(text: str, word: str) -> bool:
    # An English keyword must not match inside a longer word. Chinese has no spaces to go by.
    before = "(?<![a-z0-9])" if word[:1].isascii() and word[:1].isalnum() else ""
    after = "(?![a-z0-9])" if word[-1:].isascii() and word[-1:].isalnum() else ""
    return word in text and re.search(f"{before}{re.escape(word)}{after}", text) is not None
