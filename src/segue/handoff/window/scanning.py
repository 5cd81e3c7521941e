"""Going through the messages that are new since the last cut, for what must outlast the next one."""

from msgspec import Struct

from segue.handoff.window.digest import Digest, extend_digest
from segue.handoff.window.task import FitTask


class HistoryScan(Struct, frozen=True):
    """What was found in the messages before `end`. It holds for any model and any limit."""

    end: int
    always_shown: tuple[int, ...]
    """The positions of system messages and pinned messages, with the tool calls or results that belong to them."""
    digest: Digest


def extend_scan(task: FitTask, scan: HistoryScan) -> HistoryScan:
    """Make a scan of the whole history from an earlier one, by reading only the messages that are new since."""
    history = task.history
    always_shown = set(scan.always_shown)
    for group in task.walk_groups_back(len(history)):
        if group.stop <= scan.end:
            break
        for position in group:
            if history[position].role == "system" or history[position].pinned:
                always_shown.update(group)
                break
    digest = extend_digest(scan.digest, history[scan.end :])
    return HistoryScan(len(history), tuple(sorted(always_shown)), digest)
