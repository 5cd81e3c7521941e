"""A lead agent splits a task among experts, and merges what they find."""

import asyncio
import contextvars
import graphlib
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Unpack

from msgspec import Struct

from segue.agent.agents import Agent
from segue.core import bridge
from segue.core.errors import Error, InputError, OutputError
from segue.core.replies import Attempt, Output, Reply, total_cost
from segue.core.requests import Options, attribution, validate_options
from segue.handoff.quoting import wrap_in_tag
from segue.routing.meters import metered

_PLAN = """\
Do not do the task yourself yet. Split it into at most {most} subtasks for these experts:

{experts}

An expert sees only the overall task, its own instructions, and the results of the subtasks in its `needs`, so put in \
whatever else it must know. Subtasks that need nothing of each other run at the same time."""
_MAX_DEPTH = 3

_depth = contextvars.ContextVar("segue_team_depth", default=0)


class Subtask(Struct, frozen=True):
    """One step of a plan."""

    id: str
    expert: str
    instructions: str
    needs: list[str] = []


class _Plan(Struct):
    subtasks: list[Subtask]


class Part(Struct, frozen=True):
    """What came of a subtask."""

    subtask: Subtask
    text: str = ""
    error: str | None = None
    """Why it failed, or why it was not begun."""
    model: str | None = None
    cost: float | None = 0.0


class TeamResult(Struct, Generic[Output], frozen=True):
    """The lead's answer, with the plan and what each part gave and cost."""

    reply: Reply[Output]
    parts: tuple[Part, ...]
    attempts: tuple[Attempt, ...]
    """Every attempt of the lead, the experts and their tools."""

    @property
    def text(self) -> str:
        """The lead's answer."""
        return self.reply.text

    @property
    def output(self) -> Output:
        """The lead's validated answer, where it has an `output`."""
        return self.reply.output

    @property
    def plan(self) -> list[Subtask]:
        """The subtasks that the lead set."""
        return [part.subtask for part in self.parts]

    @property
    def failed(self) -> list[Part]:
        """The parts that ended in an error."""
        return [part for part in self.parts if part.error]

    @property
    def cost(self) -> float | None:
        """US dollars in all; None where a price is unknown."""
        return total_cost(self.attempts)

    def __str__(self) -> str:
        return self.text


class Team(Generic[Output]):
    """Experts go by their names; those without a model use the `subagent` purpose.

    Once the plan and the experts have spent `max_cost` dollars, they begin no further call, and the lead merges what
    there is.
    """

    def __init__(
        self,
        lead: Agent[Output],
        experts: Sequence[Agent[Any]] | Mapping[str, Agent[Any]],
        *,
        max_subtasks: int = 12,
        max_cost: float | None = 5.0,
    ) -> None:
        if not isinstance(experts, Mapping):
            names = [expert.name for expert in experts]
            experts = {e.name if names.count(e.name) == 1 else f"{e.name}_{n}": e for n, e in enumerate(experts, 1)}
        if not experts:
            raise InputError("A team needs at least one expert.")
        self.lead, self.experts, self._most, self._max_cost = lead, dict(experts), max_subtasks, max_cost

    async def arun(self, task: str, **options: Unpack[Options]) -> TeamResult[Output]:
        """Plan, run the subtasks and merge. Options go to the lead; `user`, `project` and `tags` to everyone."""
        if _depth.get() >= _MAX_DEPTH:
            raise InputError(f"Teams are nested more than {_MAX_DEPTH} deep.")
        token, given = _depth.set(_depth.get() + 1), validate_options(options)
        try:
            with metered() as whole:
                with metered(self._max_cost):
                    parts = await self._carry_out(
                        task, await self._plan(task, given), attribution(self.lead.options | given)
                    )
                results = [_report(part) for part in parts]
                closing = "Answer the task from these results. Say plainly what is missing because a subtask failed."
                reply = await self.lead.arun("\n\n".join([wrap_in_tag("task", "", [task]), *results, closing]), **given)
        except Error as error:
            error.attempts = tuple(whole.attempts)
            raise
        finally:
            _depth.reset(token)
        return TeamResult(reply, parts, tuple(whole.attempts))

    def run(self, task: str, **options: Unpack[Options]) -> TeamResult[Output]:
        """Plan, run the subtasks and merge. Options go to the lead; `user`, `project` and `tags` to everyone."""
        return bridge.run(self.arun(task, **options))

    async def _plan(self, task: str, options: Options) -> list[Subtask]:
        experts = "\n".join(f"- {name}: {expert.description}" for name, expert in self.experts.items())
        asking = f"{wrap_in_tag('task', '', [task])}\n\n{_PLAN.format(most=self._most, experts=experts)}"
        planning: Options = options | {"output": _Plan, "tools": [], "tool_choice": "auto"}
        wrong = ""
        for _ in range(3):
            plan: Any = (await self.lead.arun(asking + wrong, **planning)).output
            if not (flaw := self._flaw(plan.subtasks)):
                return list(plan.subtasks)
            wrong = f"\n\nYour last plan could not be used: {flaw}."
        raise OutputError(f"The lead made no usable plan: {flaw}. Try a stronger model for it.")

    def _flaw(self, plan: list[Subtask]) -> str:
        ids = {subtask.id for subtask in plan}
        if len(plan) > self._most or len(ids) < len(plan):
            return f"it must have at most {self._most} subtasks, each with an id of its own"
        for subtask in plan:
            if subtask.expert not in self.experts:
                return f"there is no expert {subtask.expert}"
            if not ids.issuperset(subtask.needs):
                return f"{subtask.id} needs a subtask that does not exist"
        try:
            graphlib.TopologicalSorter({subtask.id: subtask.needs for subtask in plan}).prepare()
        except graphlib.CycleError:
            return "its subtasks need each other in a circle"
        return ""

    async def _carry_out(self, task: str, plan: list[Subtask], booked: Options) -> tuple[Part, ...]:
        async def work(subtask: Subtask) -> Part:
            needed = [await running[id] for id in subtask.needs]
            if missing := [part.subtask.id for part in needed if part.error]:
                return Part(subtask, error=f"Not begun, as {', '.join(missing)} failed.")
            context = [wrap_in_tag("task", "The overall task, for context.", [task]), *map(_report, needed)]
            expert = self.experts[subtask.expert]
            options: Options = booked | {"purpose": expert.options.get("purpose") or "subagent"}
            with metered() as meter:
                try:
                    reply = await expert.arun("\n\n".join([*context, f"Your part: {subtask.instructions}"]), **options)
                except Error as problem:
                    return Part(subtask, error=str(problem), cost=total_cost(meter.attempts))
            error = None if reply.stop == "stop" else f"The answer ended with {reply.stop}."
            return Part(subtask, reply.text, error, reply.model, total_cost(meter.attempts))

        running = {subtask.id: asyncio.create_task(work(subtask)) for subtask in plan}
        try:
            return tuple(await asyncio.gather(*running.values()))
        finally:
            await bridge.cancel_and_wait(*running.values())


def _report(part: Part) -> str:
    heading = f"{part.subtask.id}, by {part.subtask.expert}: {part.subtask.instructions}"
    return wrap_in_tag("result", heading, [*([f"FAILED: {part.error}"] if part.error else []), part.text])
