"""Exact token counts, which correct the estimate before a call as reported usage does after one."""

import functools
import logging
import os

import msgspec
from msgspec.structs import replace

from segue.calls.exchange import fetch
from segue.core import tokens
from segue.core.errors import ConfigError, ProviderError
from segue.core.extras import require
from segue.core.json import dumps
from segue.core.offload import offload
from segue.core.views import View
from segue.handoff import build_view
from segue.handoff.quoting import render_for_quoting
from segue.handoff.window import Counter, ExactCounts, FittedHistory, HistoryCache, WindowManager
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools

log = logging.getLogger("segue")

_WORTH_COUNTING = 0.25
"""The share of the limit from which the estimate's error matters."""


async def count_exactly(
    window_manager: WindowManager, fitted: FittedHistory, target: Target, pools: ConnectionPools
) -> None:
    """Count a fitted history with the session's counter or the model's, and correct the window's estimates by that."""
    model = target.model
    if fitted.tokens < window_manager.limit(model) * _WORTH_COUNTING:
        return
    view = await offload(build_view, replace(window_manager.request, messages=fitted.messages), model)
    counter = window_manager.session_window.counter
    if counter is None and model.facts.counter == "provider":
        count = await _ask_provider(view, target, pools)
    else:
        counter = counter or await offload(load_counter, model.facts.counter or "")
        count = await offload(_count_view, view, counter, window_manager.session_window.cache)
    if count > 0:
        window_manager.calibrate(model, fitted, count)


@functools.cache
def load_counter(name: str) -> Counter:
    """Load the counter `tiktoken:ENCODING` or `tokenizers:REPO_OR_FILE`. Each downloads its vocabulary once."""
    library, _, vocabulary = name.partition(":")
    if library not in ("tiktoken", "tokenizers") or not vocabulary:
        raise ConfigError(f"Unknown counter {name!r}. Use provider, tiktoken:ENCODING or tokenizers:REPO_OR_FILE.")
    module = require(library, "tokens")
    path = os.path.expanduser(vocabulary)
    try:
        if library == "tiktoken":
            encoding = module.get_encoding(vocabulary)
            return lambda text: len(encoding.encode_ordinary(text))
        if os.path.isfile(path):
            tokenizer = module.Tokenizer.from_file(path)
        else:
            tokenizer = module.Tokenizer.from_pretrained(vocabulary)
    except Exception as problem:  # tokenizers raises nothing more exact.
        raise ConfigError(f"The counter {name} cannot be loaded: {problem}") from None
    compiled = tokenizer.compile()
    return lambda text: len(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None))


async def _ask_provider(view: View, target: Target, pools: ConnectionPools) -> int:
    """Have the provider count a view. The answer is 0 if it fails to."""
    model = target.model
    if target.format.count is None:
        raise ConfigError(f"{model.api} has no endpoint that counts tokens. Use tiktoken:… or tokenizers:….")
    url, body, field = target.format.count(target.endpoint.base_url, model.id, target.format.body(view, model, False))
    try:
        return int(msgspec.json.decode(await fetch(pools, target, url, dumps(body)))[field])
    except (ProviderError, ValueError, LookupError, TypeError) as problem:
        log.info("%s could not count tokens, so the estimate stands: %s", target.name, type(problem).__name__)
        return 0


def _count_view(view: View, counter: Counter, cache: HistoryCache) -> int:
    """Count the text of a view. The chat template and media are still estimated."""
    total = sum(counter(dumps([tool.name, tool.description, tool.parameters]).decode()) for tool in view.tools)
    last_counts = cache.exact_counts
    known = last_counts.tokens_by_text if last_counts.counter == counter else {}
    counts = {}
    for message in view.messages:
        text = render_for_quoting(message)
        counts[text] = known[text] if text in known else counter(text)
        beside_text = max(tokens.estimate_message(message) - tokens.estimate_text(text), 0)
        total += counts[text] + beside_text
    cache.exact_counts = ExactCounts(counter, counts)
    return total
