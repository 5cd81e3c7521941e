"""Choosing the passages that are quoted beside the newest question."""

from collections.abc import Callable

from msgspec.structs import replace

from segue.core import tokens
from segue.handoff.recall.search import build_query, search_passages
from segue.handoff.window.layout import Layout
from segue.handoff.window.task import TAG_TOKENS, FitTask, take_share

_RECALL_SHARE = 1 / 40
_MIN_RECALL_TOKENS = 1200
_MAX_RECALL_TOKENS = 3000
"""The room for one question's passages. It is small, because they stay in view until the layout is made anew."""
_SMALL_WINDOW_RECALL_SHARE = 1 / 4

_TOKENS_PER_RESULT = 24
_SMALL_WINDOW_TOKENS_PER_RESULT = 12
"""The search is asked for one passage for this much room. A small view is little else, so it gets a wider search."""
_SEPARATOR_TOKENS = 1


def compute_recall_room(task: FitTask) -> int:
    """Compute the tokens that are set aside for one question's passages."""
    if not task.recalls:
        return 0
    if task.is_small_window:
        return take_share(task.room, _SMALL_WINDOW_RECALL_SHARE)
    return max(min(take_share(task.room, _RECALL_SHARE), _MAX_RECALL_TOKENS), _MIN_RECALL_TOKENS)


def add_recall(task: FitTask, layout: Layout, room: int) -> Layout:
    """Make a copy of a layout that quotes passages for the newest question, in `room` tokens."""
    if not task.recalls or task.question < 0:
        return layout
    index = task.index
    index.extend(task.history, layout.unchanged_from)
    room = max(room - TAG_TOKENS, 0)
    wanted = room // (_SMALL_WINDOW_TOKENS_PER_RESULT if task.is_small_window else _TOKENS_PER_RESULT)
    query = build_query(task.history, task.question, index.term_extractor)
    results = search_passages(index, query, task.semantic_scores, _make_hidden_test(task, layout), wanted)

    already_quoted = set[int]().union(*layout.recalled.values())
    texts = set()
    chosen = []
    for number in results:
        passage = index.passages[number]
        if passage.tokens >= room or passage.text in texts:
            continue
        texts.add(passage.text)
        # A passage that an earlier question recalled is still in view. It uses up room, but is not quoted again.
        room -= passage.tokens + _SEPARATOR_TOKENS
        if number not in already_quoted:
            chosen.append(number)
    return replace(layout, recalled=layout.recalled | {task.question: chosen})


def _make_hidden_test(task: FitTask, layout: Layout) -> Callable[[int], bool]:
    """Make a function that tells whether the layout cuts, masks or clips the message at a position."""
    shown = {*layout.always_shown, layout.kept_question, task.question}
    clipped = {
        position
        for position in range(layout.cut, layout.clip_end)
        if tokens.estimate_message(task.history[position]) > layout.clip_tokens
    }

    def is_hidden(position: int) -> bool:
        if position in shown:
            return False
        if position < layout.cut or position in clipped:
            return True
        return position < layout.mask_end and position in task.sizes.masked_messages

    return is_hidden
