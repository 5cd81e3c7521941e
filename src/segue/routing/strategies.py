"""The order in which a pool's instances are tried.

To add a strategy, write a function like those below, list it in `STRATEGIES`, and add its name to `Route.strategy` in
`config/settings.py`. A strategy sees the targets, not the request; to choose by the request, add to `rules.py`. The
router may still put first the target that last answered the conversation.
"""

import math
import random
import threading
from collections.abc import Callable

from segue.routing.targets import Target

_EXPLORATION = 0.05
"""The share of `fastest` calls that follow the rotation instead, so that an instance that has recovered is noticed."""
_INPUT_PER_OUTPUT = 3
"""How many times longer than its answer a prompt is taken to be, when prices are compared."""
_MIN_SUCCESS_RATE = 0.01

Strategy = Callable[[list[Target], list[Target]], list[Target]]
"""Orders a pool's targets, the best first. It is given them as the config lists them, and in the order of the rotation.

Sorting the second list spreads the calls among targets that tie.
"""


def _in_order(listed: list[Target], by_rotation: list[Target]) -> list[Target]:
    return listed


def _round_robin(listed: list[Target], by_rotation: list[Target]) -> list[Target]:
    return by_rotation


def _least_busy(listed: list[Target], by_rotation: list[Target]) -> list[Target]:
    return sorted(by_rotation, key=_measure_load)


def _cheapest(listed: list[Target], by_rotation: list[Target]) -> list[Target]:
    return sorted(by_rotation, key=_blend_price)


def _fastest(listed: list[Target], by_rotation: list[Target]) -> list[Target]:
    if random.random() <= _EXPLORATION:
        return by_rotation
    return sorted(by_rotation, key=_predict_seconds)


STRATEGIES: dict[str, Strategy] = {
    "in_order": _in_order,
    "round_robin": _round_robin,
    "least_busy": _least_busy,
    "cheapest": _cheapest,
    "fastest": _fastest,
}


class Pool:
    """The instances of one route, and the state of their rotation."""

    def __init__(self, targets: list[Target], strategy: str) -> None:
        self.targets = targets
        self._strategy = STRATEGIES[strategy]
        self._credits = [0.0] * len(targets)
        self._lock = threading.Lock()

    def order_targets(self, advance: bool) -> list[Target]:
        """Order the targets, the best first. Without `advance`, the next call gets the same order."""
        if len(self.targets) == 1:
            return self.targets
        return self._strategy(self.targets, self._order_by_rotation(advance))

    def _order_by_rotation(self, advance: bool) -> list[Target]:
        """Order by smooth weighted round robin.

        Each target gains its weight in credit. The one with the most goes first, and loses the sum of all weights.
        """
        weights = [target.instance.weight for target in self.targets]
        with self._lock:
            credits = [credit + weight for credit, weight in zip(self._credits, weights, strict=True)]
            order = sorted(range(len(credits)), key=credits.__getitem__, reverse=True)
            if advance:
                credits[order[0]] -= sum(weights)
                self._credits = credits
        return [self.targets[position] for position in order]


def _measure_load(target: Target) -> float:
    queued = target.limiter.queued if target.limiter else 0
    return (target.in_flight + queued) / target.instance.weight


def _blend_price(target: Target) -> float:
    price = target.model.facts.price
    return math.inf if price is None else _INPUT_PER_OUTPUT * price.input + price.output


def _predict_seconds(target: Target) -> float:
    """Predict the seconds until a target gives output, where each failure costs a second and another try."""
    if target.latency is None:  # A new target goes first so that it is measured, but with one call at a time.
        return math.inf if target.in_flight or target.failure_rate else 0
    return (target.latency + target.failure_rate) / max(1 - target.failure_rate, _MIN_SUCCESS_RATE)
