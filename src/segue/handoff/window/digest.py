"""The digest: exact details that a summary tends to lose, such as paths and numbers. No model is needed to make it."""

import itertools
import re
from collections.abc import Iterable

from segue.core import tokens
from segue.core.messages import Message
from segue.handoff.quoting import render_for_quoting

Digest = dict[str, list[str]]
"""The details of each kind, in the order in which they were first seen."""

_OLDEST_KEPT = 20
_NEWEST_KEPT = 40
"""How many details of each kind a digest keeps."""
_MAX_SEARCHED_LENGTH = 20_000
"""The characters that are searched, from the start of each message."""
_MAX_PER_MESSAGE = 20
"""How many details of each kind one message may add."""
_MAX_PATHS_PER_RESULT = 3
_HEADING_TOKENS = 4
_SEPARATOR_TOKENS = 1


class _DetailFinder:
    """Finds the details of one kind.

    Args:
        clue: A pattern that is quick to search for, and that every detail holds once it is in lower case. Most
            messages have no clue, so the slow patterns are not tried on them.
        patterns: The forms that a detail takes.
    """

    def __init__(self, clue: str, patterns: list[str]) -> None:
        self.clue = re.compile(clue, re.ASCII)
        self._pattern = re.compile("|".join(patterns), re.MULTILINE | re.ASCII)

    def find(self, text: str, limit: int) -> list[str]:
        return [match[0] for match in itertools.islice(self._pattern.finditer(text), limit)]


_PROGRAM = "(?:make|git|npm|npx|pnpm|yarn|pip|uv|python3?|pytest|cargo|go|docker|kubectl|curl|ssh|sudo|bash|mvn|node)"
_FINDERS = {
    "decisions": _DetailFinder(
        clue=r"we agreed|we chose|we will use|deci[ds]|let's |from now on|remember that|决定|记住|约定",
        patterns=[
            r"(?i:\b(?:we (?:agreed|chose|will use)|(?:i|we)(?:'ve| have)? decided|let's (?:use|go with)|decision"
            r"|from now on|remember that)\b|决定|记住|约定)[^\n.!?。！？]{3,120}",
        ],
    ),
    "paths": _DetailFinder(
        clue=r"/|\.\w",
        patterns=[
            r"https?://[^\s<>\"')]{4,120}",
            r"(?<![\w/.~-])(?:[\w.~-]{0,60}/){1,12}[\w-]{1,60}\.\w{1,8}\b",  # src/app/main.py
            r"(?<![\w/.-])[\w-]{1,60}\.(?:py|js|tsx?|go|rs|java|c|h|cpp|md|json|ya?ml|toml|sql|sh|csv|txt|pdf)\b",
        ],
    ),
    "commands": _DetailFinder(
        clue=r'`|"|\$ |r[au]n ',
        patterns=[
            rf'(?<=[`"]){_PROGRAM} [^`"\n]{{1,100}}(?=[`"])',  # `make test`
            r"(?<=^\$ )[^\n]{2,100}",  # $ make test
            r'(?:(?<="command":")|(?<="cmd":"))[^"\n]{2,100}',  # The argument of a tool call.
            rf"(?<=[Rr][au]n ){_PROGRAM} [\w./-]{{1,40}}\w",  # I ran make test.
        ],
    ),
    "identifiers": _DetailFinder(
        clue=r"[-_@]",
        patterns=[
            r"\b[A-Z]{2,10}[-_][A-Za-z0-9_-]{2,40}\b",  # JIRA-42
            r"\b[a-z]{1,30}(?:_[a-z0-9]{1,30}){1,6}\b",  # max_tokens
            r"\b[\w.+-]{1,40}@[\w-]{1,40}\.\w{2,10}",  # An email address.
        ],
    ),
    "numbers": _DetailFinder(
        clue=r"[0-9][0-9,.:/-]",
        patterns=[
            r"(?:\b[A-Za-z]{2,20} ){0,2}(?<![\w.-])[$€£¥]?\d[\d,.:/-]{1,20}\d%?(?![\w-])",  # on port 8443
        ],
    ),
}
_TOOL_RESULT_FINDERS = {"paths": _FINDERS["paths"]}
"""Tool output is full of numbers and names that nobody will ask about."""


def extend_digest(digest: Digest, messages: Iterable[Message]) -> Digest:
    """Make a digest that also has the details of more messages."""
    # The keys of a dict serve as a set that keeps its order.
    seen = {kind: dict.fromkeys(digest.get(kind, ())) for kind in _FINDERS}
    for message in messages:
        text = render_for_quoting(message)[:_MAX_SEARCHED_LENGTH]
        lower_case = text.lower()
        is_tool_result = message.role == "tool"
        finders = _TOOL_RESULT_FINDERS if is_tool_result else _FINDERS
        limit = _MAX_PATHS_PER_RESULT if is_tool_result else _MAX_PER_MESSAGE
        for kind, finder in finders.items():
            if finder.clue.search(lower_case):
                seen[kind].update(dict.fromkeys(finder.find(text, limit)))
    return {kind: _keep_both_ends(list(details)) for kind, details in seen.items() if details}


def _keep_both_ends(details: list[str]) -> list[str]:
    if len(details) <= _OLDEST_KEPT + _NEWEST_KEPT:
        return details
    return details[:_OLDEST_KEPT] + details[-_NEWEST_KEPT:]


def write_digest(digest: Digest, room: int) -> list[str]:
    """Write as much of a digest as fits in `room` tokens, with a line for each kind. The kinds take turns."""
    chosen: Digest = {kind: [] for kind in digest}
    for turn in range(_OLDEST_KEPT + _NEWEST_KEPT):
        for kind, details in digest.items():
            if turn >= len(details):
                continue
            detail = _pick_from_both_ends(details, turn)
            cost = tokens.estimate_text(detail) + (_SEPARATOR_TOKENS if chosen[kind] else _HEADING_TOKENS)
            if cost <= room:
                room -= cost
                chosen[kind].append(detail)
    return [f"{kind.capitalize()}: {'; '.join(details)}" for kind, details in chosen.items() if details]


def _pick_from_both_ends(details: list[str], turn: int) -> str:
    """Pick the oldest detail, then the newest, then the second oldest, and so on."""
    distance_from_end = turn // 2
    if turn % 2 == 0:
        return details[distance_from_end]
    return details[-1 - distance_from_end]
