"""What a chat request asks of a target: its abilities, its window, its rate limits and the money to reserve."""

import math

from segue.core import tokens
from segue.core.messages import Audio, Image
from segue.core.offload import offload
from segue.core.records import Usage
from segue.core.requests import Request
from segue.handoff.window import WindowManager
from segue.routing.plan import Plan
from segue.routing.rules import find_media_kinds
from segue.routing.targets import Target

_UNKNOWN_OUTPUT_TOKENS = 32_000
_TOOL_PROMPT_TOKENS = 700
"""What some providers add to the input when any tool is offered."""
_ESTIMATE_MARGIN = 1.25


class RequestNeeds:
    """Measures a request once, and only if asked: a call to one target without limits or budgets never asks."""

    def __init__(self, request: Request, plan: Plan, window_manager: WindowManager | None) -> None:
        self._request = request
        self._plan = plan
        self._window_manager = window_manager
        self._input_tokens: dict[float, int] = {}
        """The estimated input, by the size at which counting stopped. That changes if a budget moves the call."""
        self._media_kinds: set[type] | None = None

    async def measure_in_thread(self, has_budgets: bool) -> None:
        """Measure a long request ahead of time, if the attempt loop is going to ask."""
        if len(self._plan.targets) > 1:
            await offload(self._find_media_kinds)
        if len(self._plan.targets) > 1 or self._plan.first.limiter or has_budgets:
            await offload(self._estimate_input)

    def lacks_capability(self, target: Target) -> bool:
        """Tell whether a target cannot read the request's media, call its tools or hold its history."""
        facts = target.model.facts
        media_kinds = self._find_media_kinds()
        if (Image in media_kinds and not facts.vision) or (Audio in media_kinds and not facts.audio):
            return True
        if self._request.tools and facts.tools == "none":
            return True
        window = facts.max_input or facts.window
        return bool(window and not self._window_manager and self._estimate_input() > window)

    def estimate_usage(self, target: Target) -> Usage:
        """Estimate the input that a target would get. The output is `max_tokens`, or 0 if that is not set."""
        input_tokens = self._estimate_input()
        if self._window_manager:
            input_tokens = min(input_tokens, self._window_manager.limit(target.model))
        max_tokens = self._request.options.get("max_tokens") or self._plan.targets[target].get("max_tokens")
        return Usage(input_tokens, max_tokens or 0)

    def estimate_max_cost(self, target: Target) -> float | None:
        """Compute the most that an attempt at a target can cost, or None where the price is unknown."""
        facts = target.model.facts
        if facts.price is None:
            return None
        usage = self.estimate_usage(target)
        input_tokens = int(usage.input * _ESTIMATE_MARGIN)
        if self._request.tools:
            input_tokens += _TOOL_PROMPT_TOKENS
        longest_output = facts.max_output or facts.window or usage.output or _UNKNOWN_OUTPUT_TOKENS
        return facts.price.max_cost(input_tokens, min(usage.output or longest_output, longest_output))

    def _estimate_input(self) -> int:
        # However long a history is, no view of it is larger than the largest window.
        manager = self._window_manager
        enough = max(manager.limit(target.model) for target in self._plan.targets) if manager else math.inf
        if enough not in self._input_tokens:
            total = tokens.estimate_overhead(self._request)
            for message in reversed(self._request.messages):
                total += tokens.estimate_message(message)
                if total > enough:
                    break
            self._input_tokens[enough] = total
        return self._input_tokens[enough]

    def _find_media_kinds(self) -> set[type]:
        if self._media_kinds is None:
            self._media_kinds = find_media_kinds(self._request.messages)
        return self._media_kinds
