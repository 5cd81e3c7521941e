"""The exact details that summaries lose, extracted by code."""

import re
from collections.abc import Iterable

from segue.core import tokens
from segue.core.messages import Message
from segue.handoff.quoting import quotable_text

Digest = dict[str, list[str]]

_KEPT = 60
"""Of each kind: the first third that were seen, and the newest."""
_PROGRAM = "(?:make|git|npm|npx|pnpm|yarn|pip|uv|python3?|pytest|cargo|go|docker|kubectl|curl|ssh|sudo|bash|mvn|node)"
_PATTERNS = {
    "decisions": (
        r"(?i:\b(?:we (?:agreed|chose|will use)|(?:i|we)(?:'ve| have)? decided|let's (?:use|go with)|decision"
        r"|from now on|remember that)\b|决定|记住|约定)[^\n.!?。！？]{3,120}",
    ),
    "paths": (
        r"https?://[^\s<>\"')]{4,120}",
        r"(?<![\w/.~-])(?:[\w.~-]{0,60}/){1,12}[\w-]{1,60}\.\w{1,8}\b",
        r"(?<![\w/.-])[\w-]{1,60}\.(?:py|js|tsx?|go|rs|java|c|h|cpp|md|json|ya?ml|toml|sql|sh|csv|txt|pdf)\b",
    ),
    "commands": (
        rf'(?<=[`"]){_PROGRAM} [^`"\n]{{1,100}}(?=[`"])',
        r"(?<=^\$ )[^\n]{2,100}",
        r'(?:(?<="command":")|(?<="cmd":"))[^"\n]{2,100}',
        rf"(?<=[Rr][au]n ){_PROGRAM} [\w./-]{{1,40}}\w",
    ),
    "identifiers": (
        r"\b[A-Z]{2,10}[-_][A-Za-z0-9_-]{2,40}\b",
        r"\b[a-z]{1,30}(?:_[a-z0-9]{1,30}){1,6}\b",
        r"\b[\w.+-]{1,40}@[\w-]{1,40}\.\w{2,10}",
    ),
    "numbers": (r"(?:\b[A-Za-z]{2,20} ){0,2}(?<![\w.-])[$€£¥]?\d[\d,.:/-]{1,20}\d%?(?![\w-])",),
}
_FINDERS = {kind: re.compile("|".join(patterns), re.M | re.A) for kind, patterns in _PATTERNS.items()}


def _details(message: Message) -> Digest:
    text = quotable_text(message)
    # Tool output is full of numbers and names that nobody will ask about.
    kinds = ("paths",) if message.role == "tool" else _FINDERS
    most = 3 if message.role == "tool" else 20
    return {kind: found[:most] for kind in kinds if (found := _FINDERS[kind].findall(text[:20_000]))}


def extended(digest: Digest, messages: Iterable[Message]) -> Digest:
    """`digest` with the details of more messages, within its bounds."""
    seen = {kind: dict.fromkeys(digest.get(kind, ())) for kind in _FINDERS}
    for message in messages:
        for kind, found in _details(message).items():
            seen[kind].update(dict.fromkeys(found))
    lists = {kind: list(items) for kind, items in seen.items() if items}
    first = _KEPT // 3
    return {kind: items[:first] + items[first:][first - _KEPT :] for kind, items in lists.items()}


def lines(digest: Digest, room: int) -> list[str]:
    """As much of a digest as fits in `room` tokens. Kinds take turns, each from its oldest and newest ends."""
    chosen: Digest = {kind: [] for kind in digest}
    for n in range(_KEPT):
        for kind, items in digest.items():
            if n < len(items):
                item = items[-(n + 1) // 2 if n % 2 else n // 2]
                cost = tokens.estimate_text(item) + (1 if chosen[kind] else 4)
                if cost <= room:
                    room -= cost
                    chosen[kind].append(item)
    return [f"{kind.capitalize()}: {'; '.join(items)}" for kind, items in chosen.items() if items]
