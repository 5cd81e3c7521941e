"""Running the tool calls of one reply."""

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from msgspec import Struct

from segue.core import tokens
from segue.core.bridge import cancel_and_wait
from segue.core.copies import copy_call
from segue.core.errors import suggest
from segue.core.json import Json
from segue.core.messages import Text, ToolCall, ToolResult
from segue.core.tools import Tool
from segue.handoff import CUT_OFF
from segue.handoff.window import clip_text
from segue.telemetry import traces

log = logging.getLogger("segue")

Approve = Callable[[ToolCall], bool | str | Awaitable[bool | str]]
"""Decides on a call before it runs. Only True approves. A string is the reason for a refusal, which the model sees."""


class _Admitted(Struct, frozen=True):
    """A call that may run, with the arguments as its function takes them."""

    tool: Tool
    arguments: Json


class _Refused(Struct, frozen=True):
    """A call that is not run, with the reason that the model is told."""

    reason: str


class ToolRunner(Struct, frozen=True):
    """Runs tool calls by a session's rules. A failure of any kind becomes a result that the model can read."""

    approve: Approve | None
    timeout: float
    max_result_tokens: int

    async def run(
        self, calls: Sequence[ToolCall], tools: Sequence[Tool], on_result: Callable[[ToolResult], Awaitable[None]]
    ) -> None:
        """Run calls, together unless their tool is sequential. `on_result` gets each result, in the order of the calls.

        If this is cancelled, `on_result` still gets the results that are there, so that no tool is taken for not run.
        """
        tools_by_name = {tool.name: tool for tool in tools}
        running: list[asyncio.Task[ToolResult]] = []

        async def finish_running() -> None:
            while running:
                await asyncio.wait(running[:1])
                await on_result(running.pop(0).result())

        try:
            for call in calls:
                runs_alone = call.name in tools_by_name and tools_by_name[call.name].sequential
                if runs_alone:
                    await finish_running()
                # Approvals are asked one at a time, as a person may be answering them.
                decision = await self._decide(call, tools_by_name)
                running.append(asyncio.create_task(self._answer(call, decision)))
                if runs_alone:
                    await finish_running()
            await finish_running()
        finally:
            await cancel_and_wait(*running)
            for task in running:
                if not task.cancelled():
                    await on_result(task.result())

    async def _decide(self, call: ToolCall, tools_by_name: Mapping[str, Tool]) -> _Admitted | _Refused:
        tool = tools_by_name.get(call.name)
        if tool is None:
            return _Refused(f"There is no tool named {call.name}.{suggest(call.name, tools_by_name)}")
        if call.incomplete is not None:
            return _Refused(CUT_OFF)
        try:
            arguments = tool.validate(call.arguments)
        except ValueError as problem:
            return _Refused(
                f"The call was not run, as its arguments are wrong: {problem}. Correct them and call again."
            )
        verdict = await _call_user_function(self.approve, copy_call(call)) if self.approve else True
        if verdict is not True:
            return _Refused(f"The call was not approved. {verdict or ''}".strip())
        return _Admitted(tool, arguments)

    async def _answer(self, call: ToolCall, decision: _Admitted | _Refused) -> ToolResult:
        with traces.tool_span(call) as span:
            if isinstance(decision, _Refused):
                result = ToolResult(call.id, decision.reason, is_error=True)
            else:
                result = self._clip(await self._run_tool(call.id, decision.tool, decision.arguments))
            if span:
                traces.finish_tool_span(span, result)
        return result

    async def _run_tool(self, call_id: str, tool: Tool, arguments: Json) -> ToolResult:
        assert tool.function is not None
        seconds = tool.timeout or self.timeout
        try:
            async with asyncio.timeout(seconds) as time_limit:
                value = await _call_user_function(tool.function, **arguments)
            if isinstance(value, ToolResult):
                return ToolResult(call_id, value.content, value.is_error)
            return ToolResult(call_id, value)
        except Exception as problem:
            log.info("The tool %s raised %s.", tool.name, type(problem).__name__)
            if time_limit.expired():
                text = f"The tool gave no result within {seconds:g} s. It may still take effect."
            else:
                text = f"{type(problem).__name__}: {problem}"
            return ToolResult(call_id, text, is_error=True)

    def _clip(self, result: ToolResult) -> ToolResult:
        """Keep only the start and the end of a result's text, if it is too long. Its media stay."""
        if tokens.estimate_text(result.text) <= self.max_result_tokens:
            return result
        text = clip_text(result.text, self.max_result_tokens)
        media = [part for part in result.parts if not isinstance(part, Text)]
        return ToolResult(result.call_id, (Text(text), *media) if media else text, result.is_error)


async def _call_user_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A sync one gets a thread, with the caller's context variables.

    It is a thread of its own. Tools that call Segue could fill a pool and wait for each other, and one that hangs would
    keep a pool, and so the program, from ending.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[Any] = Future()

    def work() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function(*args, **kwargs))
        except BaseException as problem:
            # A future cannot hold StopIteration, and SystemExit would end the shared event loop.
            is_ordinary = isinstance(problem, Exception) and not isinstance(problem, StopIteration)
            outcome.set_exception(problem if is_ordinary else RuntimeError(repr(problem)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="segue-tool", daemon=True).start()
    value = await asyncio.wrap_future(outcome)
    return await value if inspect.isawaitable(value) else value
