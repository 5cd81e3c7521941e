"""The upstream's common scripts."""

import json
import random
from collections.abc import Sequence
from http import HTTPStatus

from benchmarks.upstream.http import Handler, Request, Step, build_response, build_steps
from benchmarks.upstream.replies import REPLY_BUILDERS, add_claude_thinking
from benchmarks.workloads import ANSWER_CHUNKS

EMBEDDING_DIMENSIONS = 1536

_MEDIAN_DELAY = 0.1
_DELAY_SPREAD = 0.8
"""The median in seconds, and the sigma, of a log-normal distribution."""


def answer_with_text(
    chunks: Sequence[str] = ANSWER_CHUNKS,
    delay: float = 0,
    gap: float = 0,
    required_marks: dict[str, int] | None = None,
    claude_thinks: bool = False,
) -> Handler:
    """Answer every chat request with the same text, and every request for embeddings with the same vector.

    Args:
        chunks: The text, divided as a stream sends it.
        delay: Seconds before the response begins.
        gap: Seconds before each chunk of a stream.
        required_marks: A request is refused unless it holds each of these strings at least so many times.
        claude_thinks: Whether a whole reply in Anthropic's format begins with signed thinking.
    """
    replies = {api: build_reply(chunks) for api, build_reply in REPLY_BUILDERS.items()}
    if claude_thinks:
        replies["anthropic-messages"] = add_claude_thinking(replies["anthropic-messages"])
    responses = {
        (api, is_streamed): [delay, *build_steps(reply, is_streamed, gap)]
        for api, reply in replies.items()
        for is_streamed in (False, True)
    }
    refusal = build_response(b'{"error": {"message": "Part of the request is missing."}}', HTTPStatus.BAD_REQUEST)

    def handle(request: Request) -> Sequence[Step]:
        if request.api == "embeddings":
            return [_build_embeddings_response(request)]
        for mark, count in (required_marks or {}).items():
            if request.body.count(mark.encode()) < count:
                return [refusal]
        return responses[request.api, request.is_streamed]

    return handle


def answer_after_varied_delay() -> Handler:
    """Answer with the usual text, after delays that are spread as widely as a real provider's."""
    rng = random.Random(1)
    answer = answer_with_text()

    def handle(request: Request) -> Sequence[Step]:
        return [_MEDIAN_DELAY * rng.lognormvariate(0, _DELAY_SPREAD), *answer(request)]

    return handle


def _build_embeddings_response(request: Request) -> bytes:
    """Build a response in OpenAI's format, whose numbers have as many digits as OpenAI's."""
    rng = random.Random(1)
    vector = json.dumps([round(rng.uniform(-0.1, 0.1), 9) for _ in range(EMBEDDING_DIMENSIONS)])
    count = len(json.loads(request.body)["input"])
    items = ",".join(f'{{"object": "embedding", "index": {index}, "embedding": {vector}}}' for index in range(count))
    return build_response(f'{{"object": "list", "data": [{items}], "usage": {{"prompt_tokens": {count}}}}}'.encode())
