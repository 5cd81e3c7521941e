"""Asking the user before a tool runs."""

import asyncio
import sys
from collections import defaultdict, deque

from segue.cli import terminal
from segue.core.json import dumps
from segue.core.messages import ToolCall


class Approvals:
    """The thread that shows a stream asks, as only it may read the terminal. The session's hook waits for that."""

    def __init__(self) -> None:
        self._answers: dict[bytes, deque[bool | str]] = defaultdict(deque)

    def reset(self) -> None:
        """Forget answers that a cancelled turn has left."""
        self._answers.clear()

    def ask(self, call: ToolCall) -> None:
        """Show all of a call's arguments, and take a yes or a no."""
        answer: bool | str = "There is no terminal on which to ask the user."
        if sys.stdin.isatty() and call.incomplete is None:
            for name, value in call.arguments.items():
                terminal.notice(f"  {name}: {value if isinstance(value, str) else dumps(value).decode()}")
            if sys.platform != "win32":
                import termios

                termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed ahead is no answer to this.
            print(terminal.plain(f"Run {call.name}? [y/N] "), end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline().strip().lower() in ("y", "yes") or "The user said no."
        self._answers[dumps(call)].append(answer)

    async def hook(self, call: ToolCall) -> bool | str:
        """The user's answer for exactly this call."""
        while not (answers := self._answers.get(dumps(call))):
            await asyncio.sleep(0.05)
        return answers.popleft()
