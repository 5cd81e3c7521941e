"""Keeping a conversation with the target that holds its prompt cache and its signed reasoning."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from segue.core.messages import Message, Origin
from segue.core.requests import BaseRequest, messages_of
from segue.routing.plan import Plan
from segue.routing.targets import Target

_MAX_CONVERSATIONS = 10_000


def find_last_origin(messages: Sequence[Message]) -> Origin | None:
    """Find out who wrote the newest assistant message, if that is known."""
    for message in reversed(messages):
        if message.role == "assistant":
            return message.origin if message.origin and message.origin.provider else None
    return None


class Affinity:
    """Finds the target that last answered a conversation.

    A `Message` names its origin. Plain dicts do not, so for those the target is remembered here, under a hash of the
    conversation's first question.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_answers: OrderedDict[int, tuple[Target, float]] = OrderedDict()

    def find_target(self, plan: Plan, request: BaseRequest[Any]) -> Target | None:
        """Find the target of the plan that last answered this conversation, unless the affinity has run out."""
        messages = messages_of(request)
        if origin := find_last_origin(messages):
            if origin.route != plan.route or time.time() - origin.time > plan.affinity:
                return None
            return next((target for target in plan.targets if target.instance_name == origin.instance), None)
        if not any(message.role == "assistant" for message in messages):
            return None
        target, answered_at = self._last_answers.get(_hash_conversation(plan, request), (None, 0.0))
        is_recent = time.time() - answered_at <= plan.affinity
        return target if is_recent and target in plan.targets else None

    def remember(self, plan: Plan, request: BaseRequest[Any], target: Target) -> None:
        """Remember which target has answered a conversation."""
        if len(plan.targets) == 1 or request.session is not None or not messages_of(request):
            return
        conversation = _hash_conversation(plan, request)
        with self._lock:
            self._last_answers[conversation] = (target, time.time())
            self._last_answers.move_to_end(conversation)
            if len(self._last_answers) > _MAX_CONVERSATIONS:
                self._last_answers.popitem(last=False)


def _hash_conversation(plan: Plan, request: BaseRequest[Any]) -> int:
    first_question = next((message.text for message in messages_of(request) if message.role == "user"), "")
    return hash((plan.route, request.options.get("user"), first_question))
