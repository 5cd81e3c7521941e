"""A lead agent splits a task among experts, and merges what they find."""

import asyncio
import contextvars
import graphlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Unpack, cast

from msgspec import Struct

from segue.agent.agents import Agent
from segue.core.bridge import cancel_and_wait, sync
from segue.core.errors import Error, InputError, OutputError
from segue.core.options import Options, pick_payer_options, validate_options
from segue.core.records import Attempt, total_cost
from segue.core.replies import Output, Reply
from segue.handoff.quoting import wrap_in_tag
from segue.routing.meters import metered

_PLAN_PROMPT = """\
Do not do the task yourself yet. Split it into at most {max_subtasks} subtasks for these experts:

{experts}

An expert sees only the overall task, its own instructions, and the results of the subtasks in its `needs`, so put in \
whatever else it must know. Subtasks that need nothing of each other run at the same time."""
_MERGE_PROMPT = "Answer the task from these results. Say plainly what is missing because a subtask failed."
_MAX_PLANS = 3
_MAX_DEPTH = 3

_depth = contextvars.ContextVar("segue_team_depth", default=0)
"""How many teams the present code runs inside."""


class Subtask(Struct, frozen=True):
    """One step of a plan."""

    id: str
    expert: str
    instructions: str
    needs: list[str] = []


class _Plan(Struct):
    subtasks: list[Subtask]


class SubtaskResult(Struct, frozen=True):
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
    parts: tuple[SubtaskResult, ...]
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
    def failed(self) -> list[SubtaskResult]:
        """The parts that ended in an error."""
        return [part for part in self.parts if part.error]

    @property
    def cost(self) -> float | None:
        """US dollars in all; None where a price is unknown."""
        return total_cost(self.attempts)

    def __str__(self) -> str:
        return self.text


class Team(Generic[Output]):
    """A lead agent that plans a task, has experts do its parts, and merges their results.

    Args:
        lead: Makes the plan and gives the answer.
        experts: The agents that do the subtasks, by their own names or by the keys of a mapping. One without a model
            uses the `subagent` purpose.
        max_subtasks: The most subtasks in a plan.
        max_cost: US dollars. Once the plan and the experts have spent so much, they begin no further call, and the lead
            merges what there is.

    Example:
        team = segue.Team(lead, [researcher, writer])
        print(team.run("Compare three databases for our shop.").text)
    """

    def __init__(
        self,
        lead: Agent[Output],
        experts: Sequence[Agent[Any]] | Mapping[str, Agent[Any]],
        *,
        max_subtasks: int = 12,
        max_cost: float | None = 5.0,
    ) -> None:
        self.lead = lead
        self.experts = dict(experts) if isinstance(experts, Mapping) else _name_experts(experts)
        self._max_subtasks = max_subtasks
        self._max_cost = max_cost
        if not self.experts:
            raise InputError("A team needs at least one expert.")

    async def arun(self, task: str, **options: Unpack[Options]) -> TeamResult[Output]:
        """Plan the task, run its subtasks and merge their results. A subtask that fails does not fail the whole.

        Args:
            task: What to do.
            **options: The lead's. `user`, `project` and `tags` hold for the experts too.

        Raises:
            OutputError: The lead made no usable plan.
            Error: A call of the lead failed, as for `Client.chat`.
        """
        if _depth.get() >= _MAX_DEPTH:
            raise InputError(f"Teams are nested more than {_MAX_DEPTH} deep.")
        validated = validate_options(options)
        token = _depth.set(_depth.get() + 1)
        try:
            with metered() as meter:
                with metered(self._max_cost):
                    plan = await self._make_plan(task, validated)
                    results = await self._run_plan(task, plan, pick_payer_options(self.lead.options | validated))
                sections = [wrap_in_tag("task", "", [task]), *map(_quote_result, results), _MERGE_PROMPT]
                reply = await self.lead.arun("\n\n".join(sections), **validated)
        except Error as error:
            error.attempts = tuple(meter.attempts)
            raise
        finally:
            _depth.reset(token)
        return TeamResult(reply, results, tuple(meter.attempts))

    run = sync(arun)

    async def _make_plan(self, task: str, options: Options) -> list[Subtask]:
        experts = "\n".join(f"- {name}: {expert.description}" for name, expert in self.experts.items())
        instructions = _PLAN_PROMPT.format(max_subtasks=self._max_subtasks, experts=experts)
        prompt = f"{wrap_in_tag('task', '', [task])}\n\n{instructions}"
        options = options | {"output": _Plan, "tools": [], "tool_choice": "auto"}
        complaint = ""
        for _ in range(_MAX_PLANS):
            reply = await self.lead.arun(prompt + complaint, **options)
            subtasks = cast(_Plan, reply.output).subtasks
            flaw = self._find_flaw(subtasks)
            if flaw is None:
                return subtasks
            complaint = f"\n\nYour last plan could not be used: {flaw}."
        raise OutputError(f"The lead made no usable plan: {flaw}. Try a stronger model for it.")

    def _find_flaw(self, plan: list[Subtask]) -> str | None:
        ids = {subtask.id for subtask in plan}
        if len(plan) > self._max_subtasks or len(ids) < len(plan):
            return f"it must have at most {self._max_subtasks} subtasks, each with an id of its own"
        for subtask in plan:
            if subtask.expert not in self.experts:
                return f"there is no expert {subtask.expert}"
            if not ids.issuperset(subtask.needs):
                return f"{subtask.id} needs a subtask that does not exist"
        try:
            graphlib.TopologicalSorter({subtask.id: subtask.needs for subtask in plan}).prepare()
        except graphlib.CycleError:
            return "its subtasks need each other in a circle"
        return None

    async def _run_plan(self, task: str, plan: list[Subtask], payer: Options) -> tuple[SubtaskResult, ...]:
        """Run each subtask as soon as those that it needs have ended."""

        async def run_when_ready(subtask: Subtask) -> SubtaskResult:
            needed = [await running[id] for id in subtask.needs]
            if failed := [result.subtask.id for result in needed if result.error]:
                return SubtaskResult(subtask, error=f"Not begun, as {', '.join(failed)} failed.")
            return await self._run_subtask(task, subtask, needed, payer)

        running = {subtask.id: asyncio.create_task(run_when_ready(subtask)) for subtask in plan}
        try:
            return tuple(await asyncio.gather(*running.values()))
        finally:
            await cancel_and_wait(*running.values())

    async def _run_subtask(
        self, task: str, subtask: Subtask, needed: list[SubtaskResult], payer: Options
    ) -> SubtaskResult:
        expert = self.experts[subtask.expert]
        sections = [
            wrap_in_tag("task", "The overall task, for context.", [task]),
            *map(_quote_result, needed),
            f"Your part: {subtask.instructions}",
        ]
        options: Options = payer | {"purpose": expert.options.get("purpose") or "subagent"}
        with metered() as meter:
            try:
                reply = await expert.arun("\n\n".join(sections), **options)
            except Error as problem:
                return SubtaskResult(subtask, error=str(problem), cost=total_cost(meter.attempts))
        error = None if reply.stop == "stop" else f"The answer ended with {reply.stop}."
        return SubtaskResult(subtask, reply.text, error, reply.model, total_cost(meter.attempts))


def _name_experts(experts: Sequence[Agent[Any]]) -> dict[str, Agent[Any]]:
    """Key the experts by their names. Those that share a name get their number added to it."""
    counts = Counter(expert.name for expert in experts)
    return {
        expert.name if counts[expert.name] == 1 else f"{expert.name}_{number}": expert
        for number, expert in enumerate(experts, 1)
    }


def _quote_result(result: SubtaskResult) -> str:
    subtask = result.subtask
    heading = f"{subtask.id}, by {subtask.expert}: {subtask.instructions}"
    failure = [f"FAILED: {result.error}"] if result.error else []
    return wrap_in_tag("result", heading, [*failure, result.text])
