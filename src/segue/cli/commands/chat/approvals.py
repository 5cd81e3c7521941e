"""Asks the user before a tool runs."""

import asyncio
import sys
from collections import defaultdict, deque

from segue.cli.terminal.confirmation import confirm
from segue.cli.terminal.standard_streams import print_notice
from segue.core.json import dumps
from segue.core.messages import ToolCall

_POLL_SECONDS = 0.05

_Decision = bool | str
"""True lets the tool run. A text refuses it, and is the reason that the model is given."""


class ToolApprovals:
    """Carries the user's decisions from the terminal to the session.

    Only the thread that shows the stream may read the terminal, so that thread calls `ask_user`. The session runs on
    the event loop, where its approval hook is `wait_for_decision`.
    """

    def __init__(self) -> None:
        # The key is the JSON of the whole call, so a yes never applies to a call with other arguments.
        self._decisions: dict[bytes, deque[_Decision]] = defaultdict(deque)

    def reset(self) -> None:
        """Forget the decisions that a cancelled turn has left behind."""
        self._decisions.clear()

    def ask_user(self, call: ToolCall) -> None:
        """Ask whether a call may run, and keep the decision for the session."""
        decision = _read_decision(call)
        self._decisions[dumps(call)].append(decision)

    async def wait_for_decision(self, call: ToolCall) -> _Decision:
        """Wait until the user has decided about exactly this call."""
        key = dumps(call)
        while True:
            if decisions := self._decisions.get(key):
                return decisions.popleft()
            await asyncio.sleep(_POLL_SECONDS)


def _read_decision(call: ToolCall) -> _Decision:
    """Show all the arguments of a call in full, and take a yes or a no."""
    if not sys.stdin.isatty() or call.incomplete is not None:
        return "There is no terminal on which to ask the user."
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else dumps(value).decode()
        print_notice(f"  {name}: {text}")
    if confirm(f"Run {call.name}?"):
        return True
    return "The user said no."
