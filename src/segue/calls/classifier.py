"""Asking a model which label fits a request, for the rules of a route."""

import asyncio
import logging
import re
from typing import Any

from segue.calls.context import CallContext, side_request
from segue.core.errors import Error
from segue.core.requests import BaseRequest

log = logging.getLogger("segue")

_PROMPT = "Which label fits the request in the next message? Answer with the label alone, or with `none`.\n\n"
_DEADLINE = 10.0
_MAX_ATTEMPTS = 2
_MAX_CHARACTERS = 4000


async def classify(request: BaseRequest[Any], context: CallContext, text: str, labels: dict[str, str]) -> str | None:
    """Find the label that fits a request's text. It is `none` if no one label fits, and None after a failure."""
    if request.purpose == "classify":  # The classifier's own route may have labels, and must not ask itself.
        return None
    descriptions = "\n".join(f"{label}: {description}" for label, description in labels.items())
    question = side_request("classify", _PROMPT + descriptions, text[:_MAX_CHARACTERS] or "(no text)")
    try:
        async with asyncio.timeout(_DEADLINE):
            near = None
            if "classify" not in context.snapshot.config.purposes:
                near = (await context.snapshot.router.preview(request)).first
            answer = await context.side_call(question, near, _MAX_ATTEMPTS)
    except (Error, TimeoutError) as problem:
        log.info("The classifier failed: %s", type(problem).__name__)
        return None
    named = [label for label in labels if _names_label(answer.text, label)]
    return named[0] if len(named) == 1 else "none"


def _names_label(answer: str, label: str) -> bool:
    return re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", answer, re.IGNORECASE | re.ASCII) is not None
