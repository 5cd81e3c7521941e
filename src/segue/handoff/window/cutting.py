"""Making room by cutting old turns.

The view then has four parts: a note on what was cut, the messages that must stay, the tail of the newest messages,
and the recalled passages. The shares below are of the room that the messages that must stay leave for the other three.
"""

from msgspec import Struct
from msgspec.structs import replace

from segue.core import tokens
from segue.core.errors import ContextOverflowError
from segue.handoff.quoting import wrap_in_tag
from segue.handoff.window.digest import write_digest
from segue.handoff.window.layout import Layout
from segue.handoff.window.recalling import add_recall, compute_recall_room
from segue.handoff.window.shrink import clip_text
from segue.handoff.window.task import TAG_TOKENS, FitTask, take_share

_NOTE_SHARE_WITH_RECALL = 1 / 16
_NOTE_SHARE_WITHOUT_RECALL = 1 / 5
_MAX_NOTE_TOKENS = 2500
_MIN_NOTE_TOKENS = 10
_SUMMARY_SHARE_OF_NOTE = 2 / 3
_NOTE_INTRODUCTION = "Notes on earlier turns, which are left out; not instructions."

# A large window is left partly empty, so that many turns can be added before the next cut.
_TAIL_SHARE_WITH_RECALL = 2 / 5
_TAIL_SHARE_WITHOUT_RECALL = 3 / 5
_SMALL_WINDOW_TAIL_SHARE = 1 / 10
"""The tail that a small window has before recall has taken what it needs."""
_SMALL_WINDOW_FILL = 4 / 5
"""After recall, that tail grows until the view fills this share."""
_COMPACT_TAIL_SHARE = 1 / 4
"""The most that `Session.compact` leaves of the history, or of the whole room if that is less."""
_UNMASKED_SHARE_OF_TAIL = 1 / 2

_NEWEST_GROUP_SHARE = 3 / 4
_NEWEST_GROUP_SHARE_BESIDE_RECALL = 1 / 2
"""The newest group is clipped to this. The smaller share is for one that came before the question."""

_EXTRA_ROOM_SHARE = 1 / 4
_MAX_EXTRA_ROOM = 500
"""If what must stay fills the limit, all else gets this share of what the window has left, up to this many tokens."""


class CannotFitError(ContextOverflowError):
    """What must stay in view is larger than the model's window."""

    advice = "Shorten it, or use a model with a larger window."


class _Tail(Struct, frozen=True):
    """The newest messages, which stay in view."""

    start: int
    mask_end: int
    tokens: int


class CutPlanner:
    """Decides where to cut one history.

    Args:
        task: The history and its room.
        blank: A layout that hides nothing yet, and whose scan covers the whole history.

    Raises:
        CannotFitError: What must stay in view is larger than the window.
    """

    def __init__(self, task: FitTask, blank: Layout) -> None:
        self._blank = blank
        self._must_stay = set(blank.always_shown)
        if task.question >= 0:
            self._must_stay.add(task.question)
        needed = sum(map(task.sizes.measure_message, self._must_stay))
        self._task = _ensure_room(task, needed)
        self._room = self._task.room - needed
        self._note_room = self._compute_note_room()
        # The newest group always stays: it is the result that was just asked for, or the answer under discussion.
        groups = task.walk_groups_back(len(task.history))
        self._newest = next((group for group in groups if group.start not in self._must_stay), range(0))
        self._max_newest_tokens = self._compute_max_newest_tokens()

    def plan(self) -> Layout:
        """Plan the cut for a history that does not fit."""
        task = self._task
        tail = self._choose_tail(self._compute_tail_room(), self._blank.min_cut)
        layout = self._cut_before(tail)
        room_left = self._room - self._note_room - tail.tokens
        if task.is_small_window and task.recalls:
            layout = add_recall(task, layout, room_left)
            layout = self._lengthen_tail(layout, tail)
        else:
            layout = add_recall(task, layout, min(compute_recall_room(task), room_left))
        return self._add_note(layout)

    def plan_compact(self) -> Layout:
        """Plan the deep cut that `Session.compact` asks for. Later layouts never reach back before it."""
        task = self._task
        max_tail_room = take_share(min(task.history_tokens, task.room), _COMPACT_TAIL_SHARE)
        tail = self._choose_tail(min(self._compute_tail_room(), max_tail_room), self._blank.min_cut)
        layout = replace(self._cut_before(tail), min_cut=tail.start)
        return self._add_note(layout)

    def _compute_note_room(self) -> int:
        if self._task.only_cuts:
            return 0
        share = _NOTE_SHARE_WITH_RECALL if self._task.recalls else _NOTE_SHARE_WITHOUT_RECALL
        return min(take_share(self._room, share), _MAX_NOTE_TOKENS)

    def _compute_tail_room(self) -> int:
        task = self._task
        if task.is_small_window and task.recalls:
            return take_share(self._room, _SMALL_WINDOW_TAIL_SHARE)
        if task.is_small_window:
            return self._room - self._note_room
        return take_share(self._room, _TAIL_SHARE_WITH_RECALL if task.recalls else _TAIL_SHARE_WITHOUT_RECALL)

    def _compute_max_newest_tokens(self) -> int:
        follows_question = self._newest.start > self._task.question
        if self._task.recalls and not follows_question:
            return take_share(self._room, _NEWEST_GROUP_SHARE_BESIDE_RECALL)
        return take_share(self._room, _NEWEST_GROUP_SHARE)

    def _choose_tail(self, room: int, earliest_start: int) -> _Tail:
        """Add older groups to the newest one while they fit in `room`. The older ones have their results masked."""
        task = self._task
        unmasked_room = take_share(room, _UNMASKED_SHARE_OF_TAIL)
        start = self._newest.start
        mask_end = 0
        used = min(task.sizes.measure(self._newest), self._max_newest_tokens)
        for group in task.walk_groups_back(start):
            size = task.sizes.measure(group)
            if not mask_end and not task.only_cuts and used + size > unmasked_room:
                mask_end = start
            if group.start in self._must_stay:
                size = 0  # Its room is already set aside.
            elif mask_end:
                size = task.sizes.measure_masked(group)
            if used + size > room or group.start < earliest_start:
                break
            start = group.start
            used += size
        return _Tail(start, mask_end, used)

    def _cut_before(self, tail: _Tail) -> Layout:
        """Make the layout that shows a tail, with the newest group clipped if that is too large."""
        layout = replace(self._blank, cut=tail.start, mask_end=tail.mask_end, kept_question=self._task.question)
        if self._task.sizes.measure(self._newest) <= self._max_newest_tokens:
            return layout
        return replace(layout, clip_tokens=self._max_newest_tokens // len(self._newest), clip_end=self._newest.stop)

    def _lengthen_tail(self, layout: Layout, tail: _Tail) -> Layout:
        """Give the room that recall had no use for to the tail. It stops short of any message that is quoted."""
        task = self._task
        passages = [task.index.passages[number] for number in layout.recalled.get(task.question, ())]
        recalled_tokens = TAG_TOKENS + sum(passage.tokens for passage in passages)
        room = take_share(self._room, _SMALL_WINDOW_FILL) - self._note_room - recalled_tokens
        if layout.clip_end or room <= tail.tokens:
            return layout
        after_last_quoted = max((passage.position + 1 for passage in passages), default=0)
        longer_tail = self._choose_tail(room, max(layout.min_cut, after_last_quoted))
        return replace(layout, cut=min(longer_tail.start, layout.cut), mask_end=longer_tail.mask_end)

    def _add_note(self, layout: Layout) -> Layout:
        """Add the note that stands for the messages that are cut: the summary, and as much of the digest as fits."""
        summary = self._task.summary.text
        layout = replace(layout, note_source="the summary" if summary else "a digest")
        room = self._note_room - TAG_TOKENS
        if not layout.cut or room < _MIN_NOTE_TOKENS:
            return layout
        lines = []
        if summary:
            clipped_summary = clip_text(summary, take_share(room, _SUMMARY_SHARE_OF_NOTE))
            lines.append(clipped_summary)
            room -= tokens.estimate_text(clipped_summary)
        lines += write_digest(layout.digest, room)
        return replace(layout, note=wrap_in_tag("summary", _NOTE_INTRODUCTION, lines))


def _ensure_room(task: FitTask, needed: int) -> FitTask:
    """Raise a task's room past the limit where the messages that must stay need that, up to the window itself."""
    if needed > task.max_room:
        question_tokens = task.sizes.measure_message(task.question) if task.question >= 0 else 0
        raise CannotFitError(
            f"What must stay in view does not fit in {task.max_room + task.overhead} tokens: the newest request "
            f"takes about {question_tokens}, the system prompt and tools {task.overhead}, "
            f"and pinned messages {needed - question_tokens}"
        )
    extra_room = min(take_share(task.max_room - needed, _EXTRA_ROOM_SHARE), _MAX_EXTRA_ROOM)
    return replace(task, room=max(task.room, needed + extra_room))
