"""Exact token counts, which anchor the estimate before a call as reported usage does after one."""

import asyncio
import functools
import logging
import os
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from segue.calls.health_checks import fetch
from segue.core import tokens
from segue.core.errors import ConfigError, ProviderError
from segue.core.extras import require
from segue.core.json import dumps
from segue.core.messages import Message
from segue.core.views import View
from segue.handoff import build_view
from segue.handoff.quoting import quotable_text
from segue.handoff.window.manager import WindowManager
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools

log = logging.getLogger("segue")

Counter = Callable[[str], int]


async def count_exactly(
    pools: ConnectionPools, target: Target, fitting: WindowManager, counter: Counter | None
) -> None:
    """Count the view, if it is large enough for the estimate's error to matter."""
    model = target.model
    fitted = fitting.fitted(model)
    if fitted.tokens * 4 < fitting.limit(model):
        return None
    view = build_view(replace(fitting.request, messages=fitted.messages), model)
    if counter is None and model.facts.counter == "provider":
        if target.format.count is None:
            raise ConfigError(f"{model.api} has no endpoint that counts tokens. Use tiktoken:… or tokenizers:….")
        url, body, field = target.format.count(target.base_url, model.id, target.format.body(view, model, False))
        try:
            count = int(msgspec.json.decode(await fetch(pools, target, url, dumps(body)))[field])
        except (ProviderError, ValueError, LookupError, TypeError) as problem:
            return log.info(
                "%s could not count tokens, so the estimate stands: %s", target.name, type(problem).__name__
            )
    else:
        counter = counter or await asyncio.to_thread(load_counter, model.facts.counter or "")
        count = await asyncio.to_thread(_count, view, counter)
    return fitting.counted(model, count, exact=True)


def _count(view: View, counter: Counter) -> int:
    tools = sum(counter(dumps([tool.name, tool.description, tool.parameters]).decode()) for tool in view.tools)
    return tools + sum(_counted(message, counter) for message in view.messages)


def _counted(message: Message, counter: Counter) -> int:
    """Text is counted; the chat template and media are still estimated."""
    text = quotable_text(message)
    return counter(text) + max(tokens.estimate_message(message) - tokens.estimate_text(text), 0)


@functools.cache
def load_counter(name: str) -> Counter:
    """The counter for `tiktoken:ENCODING` or `tokenizers:REPO_OR_FILE`. Both download their vocabulary on first use."""
    library, _, which = name.partition(":")
    if library not in ("tiktoken", "tokenizers") or not which:
        raise ConfigError(f"Unknown counter {name!r}. Use provider, tiktoken:ENCODING or tokenizers:REPO_OR_FILE.")
    module = require(library, "tokens")
    try:
        if library == "tiktoken":
            encoding = module.get_encoding(which)
            return lambda text: len(encoding.encode_ordinary(text))
        path = os.path.expanduser(which)
        tokenizer = (
            module.Tokenizer.from_file(path) if os.path.isfile(path) else module.Tokenizer.from_pretrained(which)
        )
    except Exception as problem:  # tokenizers raises nothing more exact.
        raise ConfigError(f"The counter {name} cannot be loaded: {problem}") from None
    compiled = tokenizer.compile()
    return lambda text: len(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None))
