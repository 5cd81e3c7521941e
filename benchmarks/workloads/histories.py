"""Makes histories that no contender has seen before, by stamping a workload's template with a new number."""

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.workloads import STAMP, TEXT_MARK, TOOL_MARK, Json, mixed, plain

_stamp_numbers = itertools.count()


class Workload(NamedTuple):
    """The template of a long history, and the tools that go with it."""

    build_history: Callable[[], list[Json]]
    build_tools: Callable[[], list[Json]]

    def count_marks(self) -> dict[str, int]:
        """Count the marks that a request for this workload must hold, in any format."""
        text = json.dumps([self.build_history(), self.build_tools()])
        return {mark: text.count(mark) for mark in (TEXT_MARK, TOOL_MARK)}


WORKLOADS = {
    "plain": Workload(plain.build_history, plain.build_tools),
    "mixed": Workload(mixed.build_history, mixed.build_tools),
}


def stamp_anew(template: bytes) -> bytes:
    """Replace each stamp with a number that this process has not used before. The size stays the same."""
    number = str(next(_stamp_numbers)).zfill(len(STAMP))
    return template.replace(STAMP.encode(), number.encode())


def generate_histories(workload: str, conversations: int | None = None) -> Iterator[list[Json]]:
    """Generate histories without end.

    Without `conversations`, each history is made of new objects, and every text, call id and argument list in it is
    new. Otherwise that many histories are kept in memory and take turns, and only the last question is new each time.
    """
    template = WORKLOADS[workload].build_history()
    if conversations is None:
        yield from _generate_copies(template)
    else:
        kept_histories = itertools.cycle(_keep_histories(workload, conversations))
        for history, question in zip(kept_histories, _generate_copies(template[-1:]), strict=True):
            yield history[:-1] + question


def _generate_copies(template: list[Json]) -> Iterator[list[Json]]:
    encoded = json.dumps(template, ensure_ascii=False).encode()
    while True:
        yield json.loads(stamp_anew(encoded))


@functools.cache
def _keep_histories(workload: str, count: int) -> list[list[Json]]:
    """Make the histories once in a process, so that Segue's four formats hold no more memory than a peer does."""
    return list(itertools.islice(generate_histories(workload), count))
