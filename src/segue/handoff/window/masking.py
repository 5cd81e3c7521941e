"""Making room by masking old tool results, which keeps every turn in view."""

from msgspec.structs import replace

from segue.handoff.window.layout import Layout
from segue.handoff.window.recalling import add_recall, compute_recall_room
from segue.handoff.window.task import FitTask

_MAX_FILL = 0.8
"""Masking is not worth it if the history would still fill more of the room than this: the layout would not last."""
_TARGET_FILL = 0.6
"""The newest results stay as they are, until the view fills this share of the room."""


def plan_masking(task: FitTask, blank: Layout) -> Layout | None:
    """Fill in a blank layout so that it masks old tool results. Return None if that does not free enough room."""
    if task.only_cuts or blank.min_cut or not task.history:
        return None
    sizes = task.sizes
    groups = task.walk_groups_back(len(task.history))
    newest = next(groups)  # Its results were just asked for, so they are never masked.
    smallest_size = sizes.measure_masked(range(newest.start)) + sizes.measure(newest)
    recall_room = compute_recall_room(task)
    if smallest_size + recall_room > task.room * _MAX_FILL:
        return None

    mask_end = newest.start
    spare = task.room * _TARGET_FILL - smallest_size - recall_room
    for group in groups:
        spare = spare - sizes.measure(group) + sizes.measure_masked(group)
        if spare < 0:
            break
        mask_end = group.start
    return add_recall(task, replace(blank, mask_end=mask_end), recall_room)
