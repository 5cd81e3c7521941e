"""Checking an answer against the request's `output`, and asking the model to correct a wrong one."""

from typing import Any

from msgspec.structs import replace

from segue.core.errors import OutputError
from segue.core.events import Restart, Sink
from segue.core.messages import Message
from segue.core.replies import Reply
from segue.core.schemas import parse_output

_MAX_CORRECTIONS = 2
_HOPELESS_STOPS = {"length": "It was cut off; raise max_tokens", "content_filter": "The model refused"}
"""The stops after which a correction would not help, each with its advice."""


class OutputChecker:
    """Checks the answers of one call against a type or a JSON Schema."""

    def __init__(self, output: Any, sink: Sink | None) -> None:
        self._output = output
        self._sink = sink
        self._corrections_left = _MAX_CORRECTIONS

    async def check(self, reply: Reply) -> tuple[Reply, list[Message]]:
        """Return the reply with its `output`, or else the reply as it is and the messages that ask for a correction.

        Raises:
            OutputError: The answer is wrong, and no further correction can be asked for.
        """
        try:
            return replace(reply, output=parse_output(reply.text, self._output)), []
        except ValueError as problem:
            complaint = f"The answer does not match the output's schema: {problem}"

        can_take_back = self._sink is None or self._sink.retractable
        if not self._corrections_left or reply.stop in _HOPELESS_STOPS or not can_take_back:
            advice = _HOPELESS_STOPS.get(reply.stop, "Try a simpler schema or a stronger model")
            error = OutputError(f"{complaint}. {advice}.")
            error.text = reply.text
            raise error
        self._corrections_left -= 1
        if self._sink:
            await self._sink.send([Restart(complaint)])
        return reply, [reply.message, Message.of("user", f"{complaint}\nAnswer again, with the corrected JSON alone.")]
