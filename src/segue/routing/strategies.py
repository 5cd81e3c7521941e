"""The order in which a pool's instances are tried."""

import math
import random
import threading

from segue.routing.targets import Target

_EXPLORE = 0.05
"""The share of `fastest` calls that go to another instance, so that one that has recovered is noticed."""


class Pool:
    def __init__(self, targets: list[Target], strategy: str) -> None:
        self.targets, self._strategy = targets, strategy
        self._credit = [0.0] * len(targets)
        self._lock = threading.Lock()

    def ordered(self, advance: bool = True) -> list[Target]:
        """The instances, the best first. Without `advance`, the next call gets the same order."""
        if len(self.targets) == 1 or self._strategy == "in_order":
            return self.targets
        targets = self._in_turn(advance)  # This also spreads the calls among instances that tie.
        if self._strategy == "least_busy":
            targets.sort(key=lambda t: (t.busy + (len(t.gate.line) if t.gate else 0)) / t.instance.weight)
        elif self._strategy == "cheapest":
            targets.sort(key=_price)
        elif self._strategy == "fastest" and random.random() > _EXPLORE:
            targets.sort(key=_expected_seconds)
        return targets

    def _in_turn(self, advance: bool) -> list[Target]:
        """Smooth weighted round robin: each gains its weight, and the one ahead pays for all."""
        with self._lock:
            credit = [have + target.instance.weight for have, target in zip(self._credit, self.targets, strict=True)]
            order = sorted(range(len(credit)), key=credit.__getitem__, reverse=True)
            if advance:
                credit[order[0]] -= sum(target.instance.weight for target in self.targets)
                self._credit = credit
        return [self.targets[n] for n in order]


def _price(target: Target) -> float:
    price = target.model.facts.price
    return math.inf if price is None else 3 * price.input + price.output  # Prompts are longer than answers.


def _expected_seconds(target: Target) -> float:
    if target.latency is None:  # Measure a new one first, with one call at a time.
        return math.inf if target.busy or target.failure_rate else 0
    return (target.latency + target.failure_rate) / max(1 - target.failure_rate, 0.01)
