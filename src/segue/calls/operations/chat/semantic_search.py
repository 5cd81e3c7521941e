"""A search by meaning that helps recall, where the config has an `embed` purpose."""

import asyncio
import logging
from typing import Any

from segue.calls.context import CallContext
from segue.calls.operations.embed import EmbedRequest
from segue.core.errors import Error
from segue.core.extras import require
from segue.core.offload import MANY_ITEMS, offload, offload_if
from segue.handoff.quoting import render_for_quoting
from segue.handoff.recall.index import Passage
from segue.handoff.window import PassageVectors, WindowManager

log = logging.getLogger("segue")

_MAX_QUESTION_CHARACTERS = 2000
_MAX_SCORED_PASSAGES = 100
_PASSAGES_PER_CALL = 256
_MAX_BLOCKS = 50
"""Each turn adds a block of vectors. Past this many, they are joined into one."""
_TINY = 1e-9
"""It is added to a divisor that might be zero."""


async def add_semantic_scores(window_manager: WindowManager, context: CallContext) -> None:
    """Score the history's passages by how close they are to the question. A failure leaves the search by words."""
    numpy = require("numpy", "memory")
    position = window_manager.request.find_last_user_position()
    if position < 0:
        return
    question = render_for_quoting(window_manager.request.messages[position]).strip()[:_MAX_QUESTION_CHARACTERS]
    if not question:
        return
    passages, vectors = await offload(window_manager.index_passages, position)
    try:
        async with asyncio.timeout(context.snapshot.config.sessions.summary_deadline):
            query = await context.side_call(EmbedRequest([question], is_query=True))
            is_complete = await _embed_new_passages(passages, vectors, query.model, context)
    except (Error, TimeoutError) as problem:
        log.info("Recall goes by words alone, as embedding failed (%s).", type(problem).__name__)
        return
    if not (is_complete and vectors.blocks):
        return
    is_slow = len(passages) > MANY_ITEMS
    if len(vectors.blocks) > _MAX_BLOCKS:
        vectors.blocks = [await offload_if(is_slow, numpy.concatenate, vectors.blocks)]
    window_manager.semantic_scores = await offload_if(is_slow, _score_passages, vectors.blocks, query.vectors[0])


async def _embed_new_passages(
    passages: list[Passage], vectors: PassageVectors, model: str, context: CallContext
) -> bool:
    """Embed the passages that have no vector of this model yet. Tell whether all of them now have one."""
    numpy = require("numpy", "memory")
    if vectors.model != model:
        vectors.model = model
        vectors.blocks = []
    while (done := sum(map(len, vectors.blocks))) < len(passages):
        texts = [passage.text for passage in passages[done : done + _PASSAGES_PER_CALL]]
        embeddings = await context.side_call(EmbedRequest(texts))
        if embeddings.model != model:
            return False
        block = numpy.asarray(embeddings.vectors, "float32")
        vectors.blocks.append(block / (numpy.linalg.norm(block, axis=1, keepdims=True) + _TINY))
    return True


def _score_passages(blocks: list[Any], query: list[float]) -> dict[int, float]:
    """Score the passages that are closest to a query, from 0 for a typical passage to 1 for the closest."""
    numpy = require("numpy", "memory")
    query_vector = numpy.asarray(query, "float32")
    similarities = numpy.concatenate([block @ query_vector for block in blocks])
    closest = numpy.argsort(similarities)[-_MAX_SCORED_PASSAGES:]
    # Embedders differ in their range, so a similarity counts by where it lies between the typical one and the best.
    typical = numpy.median(similarities)
    span = max(similarities[closest[-1]] - typical, _TINY)
    return {
        int(passage): float((similarities[passage] - typical) / span) ** 2
        for passage in closest
        if similarities[passage] > typical
    }
