"""Running the calls of one reply."""

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec import Struct

from segue.core import tokens
from segue.core.bridge import cancel_and_wait
from segue.core.errors import suggest
from segue.core.messages import Text, ToolCall, ToolResult
from segue.core.tools import Tool
from segue.handoff.repairs.tool_calls import CUT_OFF
from segue.handoff.window.shrink import clip_text
from segue.telemetry import traces

log = logging.getLogger("segue")

Approve = Callable[[ToolCall], bool | str | Awaitable[bool | str]]
"""Decides on a call before it runs. Only True approves; a string is the reason for a refusal, which the model sees."""


class ToolRunner(Struct, frozen=True):
    """The rules by which a session runs tools."""

    approve: Approve | None = None
    timeout: float = 120
    max_result: int = 25_000
    """Tokens of one result."""

    async def run(
        self, calls: Sequence[ToolCall], tools: Sequence[Tool], done: Callable[[ToolResult], Awaitable[None]]
    ) -> None:
        """Run calls, together unless their tool is sequential. `done` gets each result, in the order of the calls.

        If this is cancelled, `done` still gets the results that are there, so that no tool is taken for not run.
        """
        named = {tool.name: tool for tool in tools}
        running: list[asyncio.Task[ToolResult]] = []

        async def finish() -> None:
            while running:
                await asyncio.wait(running[:1])
                await done(running.pop(0).result())

        try:
            for call in calls:
                tool = named.get(call.name)
                alone = tool is not None and tool.sequential
                if alone:
                    await finish()
                # Approvals are asked one at a time, as a person may be answering them.
                admitted = await self._admit(call, tool, named)
                running.append(asyncio.create_task(self._result(call, tool, admitted)))
                if alone:
                    await finish()
            await finish()
        finally:
            await cancel_and_wait(*running)
            for task in running:
                if not task.cancelled():
                    await done(task.result())

    async def _admit(self, call: ToolCall, tool: Tool | None, named: dict[str, Tool]) -> dict[str, Any] | str:
        """The function's arguments, or why it is not run."""
        if tool is None:
            return f"There is no tool named {call.name}.{suggest(call.name, named)}"
        if call.incomplete is not None:
            return CUT_OFF
        try:
            arguments = tool.validate(call.arguments)
        except ValueError as problem:
            return f"The call was not run, as its arguments are wrong: {problem}. Correct them and call again."
        verdict = await invoke(self.approve, call) if self.approve else True
        if verdict is not True:
            return f"The call was not approved. {verdict or ''}".strip()
        return arguments

    async def _result(self, call: ToolCall, tool: Tool | None, admitted: dict[str, Any] | str) -> ToolResult:
        with traces.tool_span(call) as span:
            result = await self._outcome(call, tool, admitted)
            if span:
                traces.finish_tool_span(span, result)
        return result

    async def _outcome(self, call: ToolCall, tool: Tool | None, admitted: dict[str, Any] | str) -> ToolResult:
        if isinstance(admitted, str):
            return ToolResult(call.id, admitted, is_error=True)
        assert tool is not None and tool.function is not None
        seconds = tool.timeout or self.timeout
        try:
            async with asyncio.timeout(seconds) as clock:
                value = await invoke(tool.function, **admitted)
            given = value if isinstance(value, ToolResult) else ToolResult("", value)
        except Exception as problem:
            log.info("The tool %s raised %s.", tool.name, type(problem).__name__)
            late = f"The tool gave no result within {seconds:g} s. It may still take effect."
            given = ToolResult("", late if clock.expired() else f"{type(problem).__name__}: {problem}", is_error=True)
        if tokens.estimate_text(given.text) <= self.max_result:
            return ToolResult(call.id, given.content, given.is_error)
        text, media = clip_text(given.text, self.max_result), [p for p in given.parts if not isinstance(p, Text)]
        return ToolResult(call.id, (Text(text), *media) if media else text, given.is_error)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A sync one gets a thread, with the caller's context variables.

    It is a thread of its own: tools that call Segue could fill a pool and wait for each other, and one that hangs
    would keep a pool, and so the program, from ending.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[Any] = Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except BaseException as problem:
                # A future cannot hold StopIteration, and SystemExit would end the shared event loop.
                plain = isinstance(problem, Exception) and not isinstance(problem, StopIteration)
                outcome.set_exception(problem if plain else RuntimeError(repr(problem)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="segue-tool", daemon=True).start()
    value = await asyncio.wrap_future(outcome)
    return await value if inspect.isawaitable(value) else value
