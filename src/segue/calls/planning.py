"""Getting a call's plan from the router, with a model to judge the rules that have a `label`."""

import asyncio
import functools
import logging
import re
from typing import Any

from msgspec.structs import replace

from segue.calls.context import CallContext, side_request
from segue.core.errors import Error
from segue.core.requests import BaseRequest
from segue.routing.plan import Plan

log = logging.getLogger("segue")

_PROMPT = "Which label fits the request in the next message? Answer with the label alone, or with `none`.\n\n"
_DEADLINE = 10.0
_MAX_ATTEMPTS = 2
_MAX_CHARACTERS = 4000


async def make_plan(request: BaseRequest[Any], context: CallContext) -> Plan:
    """Have the router make the plan for a request, unless the context has one."""
    if context.plan:
        return context.plan
    classify = functools.partial(_classify, request, context) if context.may_classify else None
    return await context.snapshot.router.plan(request, context.id, classify, context.parent_target)


async def _classify(request: BaseRequest[Any], context: CallContext, text: str, labels: dict[str, str]) -> str | None:
    """Find the label that fits a request's text. It is `none` if no one label fits, and None after a failure."""
    descriptions = "\n".join(f"{label}: {description}" for label, description in labels.items())
    question = side_request("classify", _PROMPT + descriptions, text[:_MAX_CHARACTERS] or "(no text)")
    try:
        async with asyncio.timeout(_DEADLINE):
            parent_target = None
            if "classify" not in context.snapshot.config.purposes:
                parent_target = (await context.snapshot.router.preview(request)).first
            # The classifier's own route may have labels too, and must not ask the classifier.
            answer = await replace(context, may_classify=False).side_call(question, parent_target, _MAX_ATTEMPTS)
    except (Error, TimeoutError) as problem:
        log.info("The classifier failed: %s", type(problem).__name__)
        return None
    named = [label for label in labels if _names_label(answer.text, label)]
    return named[0] if len(named) == 1 else "none"


def _names_label(answer: str, label: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", answer, re.IGNORECASE | re.ASCII) is not None
