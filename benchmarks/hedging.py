"""What hedging does to the slowest replies, and how many more requests it costs."""

import asyncio
import random
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.contenders.segue import MODELS, open_client
from benchmarks.harness.arguments import build_parser
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.harness.timing import Latency, run_calls, summarise_latency
from benchmarks.upstream.http import Handler, Request, Step
from benchmarks.upstream.process import Upstream
from benchmarks.upstream.scripts import answer_with_text
from benchmarks.workloads import ANSWER, PROMPT

_CONCURRENCY = 50
_LATENCY_SECONDS = 0.1
_JITTER = 0.2
_SLOW_SHARE = 0.05
_SLOW_FACTOR = 20
_HEDGE_SECONDS = 1.5 * _LATENCY_SECONDS

_MIN_P99_CUT = 5
_MAX_EXTRA_REQUESTS = 0.1


class Result(NamedTuple):
    """The calls' latency, and the number of requests that the upstream got for them."""

    latency: Latency
    requests: int


def answer_slowly_at_times(seed: int) -> Handler:
    """Answer after about the usual latency, and a few requests after many times that. This is the upstream's script."""
    rng = random.Random(seed)
    answer = answer_with_text()

    def handle(request: Request) -> Sequence[Step]:
        delay = _LATENCY_SECONDS * rng.uniform(1 - _JITTER, 1 + _JITTER)
        if rng.random() < _SLOW_SHARE:
            delay *= _SLOW_FACTOR
        return [delay, *answer(request)]

    return handle


async def _make_calls(url: str, hedge: float | None, calls: int) -> Latency:
    """Make the calls, of which every second one is streamed."""
    route = {"instances": [MODELS["openai-responses"], MODELS["anthropic-messages"]], "hedge": hedge}
    async with open_client(url, routes={"pool": route}) as client:

        async def call(number: int) -> str:
            if number % 2 == 1:
                reply = await client.achat(PROMPT, model="pool")
                return reply.text
            async with client.astream(PROMPT, model="pool") as stream:
                return "".join([text async for text in stream.text_stream])

        results = await run_calls(call, calls, _CONCURRENCY)

    wrong_texts = {text for text, _ in results if text != ANSWER}
    if wrong_texts:
        raise SystemExit(f"Wrong replies: {wrong_texts}")
    return summarise_latency(duration for _, duration in results)


def _measure(hedge: float | None, calls: int, seed: int) -> Result:
    with Upstream("benchmarks.hedging:answer_slowly_at_times", seed=seed) as upstream:
        latency = asyncio.run(_make_calls(upstream.url, hedge, calls))
        return Result(latency, upstream.fetch_statistics().requests)


def main() -> None:
    parser = build_parser("hedging", __doc__, quick_help="1,000 calls in place of 4,000")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    calls = 1000 if options.quick else 4000

    plain = _measure(None, calls, options.seed)
    hedged = _measure(_HEDGE_SECONDS, calls, options.seed)

    p99_cut = plain.latency.p99_ms / hedged.latency.p99_ms
    extra_requests = hedged.requests / plain.requests - 1
    cut_verdict = format_verdict(p99_cut >= _MIN_P99_CUT)
    cost_verdict = format_verdict(extra_requests <= _MAX_EXTRA_REQUESTS)
    print_table(
        [f"{calls:,} calls, half of them streamed", "p50 ms", "p99 ms", "Requests"],
        [
            ["No hedging", *plain.latency, plain.requests],
            [f"`hedge: {_HEDGE_SECONDS:g}`", *hedged.latency, hedged.requests],
        ],
        f"p99 is cut {p99_cut:.1f}-fold (target {_MIN_P99_CUT}: {cut_verdict}) "
        f"for {extra_requests:.1%} more requests (target {_MAX_EXTRA_REQUESTS:.0%}: {cost_verdict}).",
    )


if __name__ == "__main__":
    main()
