"""The upstream's script for providers that fail."""

import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from http import HTTPStatus

from benchmarks.faults import list_answer_chunks
from benchmarks.upstream.http import (
    STREAM_END,
    STREAM_HEAD,
    Fault,
    Request,
    Step,
    build_response,
    build_steps,
    build_stream,
    frame_chunk,
)
from benchmarks.upstream.replies import REPLY_BUILDERS, Reply, encode_event

_FAULT_CHANCE = 0.2
_MIDWAY_CHANCE = 0.5
"""The chance that a reply has begun when it breaks."""
_LATENCY_SECONDS = 0.1
_CHUNK_GAP_SECONDS = 0.002

_ERROR_INSIDE_200 = "error inside a 200"
_FAULTS = (429, 500, 529, "reset", _ERROR_INSIDE_200, "cut", "stall")
"""A number is an HTTP status."""
_CONNECTION_FAULTS = {"reset": Fault.RESET, "stall": Fault.HANG, "cut": Fault.CLOSE}
_CALL_NUMBER = re.compile(rb"Call (\d+)")


class FailingProviders:
    """A handler that fails some attempts at random, and all of Anthropic's during the middle third of the calls.

    A random fault depends only on the seed, the call and the number of the attempt, so all clients meet the same ones.
    """

    def __init__(self, seed: int, calls: int, retry_after: int | None) -> None:
        self._seed = seed
        self._calls = calls
        self._retry_after = retry_after
        self._attempts_by_call: Counter[int] = Counter()

    def __call__(self, request: Request) -> Sequence[Step]:
        call_number = int(_CALL_NUMBER.findall(request.body)[0])
        self._attempts_by_call[call_number] += 1
        if self._is_down(request.api):
            return [self._build_error_response(HTTPStatus.SERVICE_UNAVAILABLE)]

        rng = random.Random(f"{self._seed} {call_number} {self._attempts_by_call[call_number]}")
        reply = REPLY_BUILDERS[request.api](list_answer_chunks(call_number))
        if rng.random() >= _FAULT_CHANCE:
            return [_LATENCY_SECONDS, *build_steps(reply, request.is_streamed, _CHUNK_GAP_SECONDS)]

        fault = rng.choice(_FAULTS)
        if isinstance(fault, int):
            return [self._build_error_response(fault)]
        is_midway = rng.random() < _MIDWAY_CHANCE
        break_reply = _break_stream if request.is_streamed else _break_whole_reply
        return [_LATENCY_SECONDS, *break_reply(reply, str(fault), is_midway)]

    def _is_down(self, api: str) -> bool:
        calls_begun = len(self._attempts_by_call)
        return api == "anthropic-messages" and self._calls / 3 <= calls_begun < self._calls * 2 / 3

    def _build_error_response(self, status: int) -> bytes:
        error_type = "api_error"
        headers = ""
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            error_type = "rate_limit_error"
            if self._retry_after is not None:
                headers = f"retry-after: {self._retry_after}\r\n"
        body = {"type": "error", "error": {"type": error_type, "code": status, "message": "Try again."}}
        return build_response(json.dumps(body).encode(), status, headers)


def _break_stream(reply: Reply, fault: str, is_midway: bool) -> list[Step]:
    beginning: list[Step] = [STREAM_HEAD]
    if is_midway:
        # After the head, each chunk takes two steps. So this is the head and half of the chunks.
        beginning = build_stream(reply, _CHUNK_GAP_SECONDS)[: 1 + len(reply.chunks)]

    ending: Step
    if fault == "cut":
        ending = STREAM_END  # HTTP ends properly, but the format's closing events are missing.
    elif fault == _ERROR_INSIDE_200:
        ending = frame_chunk(encode_event(reply.error)) + STREAM_END
    else:
        ending = _CONNECTION_FAULTS[fault]
    return [*beginning, _CHUNK_GAP_SECONDS, ending]


def _break_whole_reply(reply: Reply, fault: str, is_midway: bool) -> list[Step]:
    if fault == _ERROR_INSIDE_200:
        return [build_response(json.dumps(reply.error).encode())]
    beginning: list[Step] = []
    if is_midway or fault == "cut":
        missing_bytes = len(reply.body) // 2
        beginning = [build_response(reply.body)[:-missing_bytes]]
    return [*beginning, _CHUNK_GAP_SECONDS, _CONNECTION_FAULTS[fault]]
