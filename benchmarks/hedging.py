"""What hedging does to the slowest replies, and what it costs: `python -m benchmarks.hedging`."""

import argparse
import asyncio
import random
from collections.abc import Sequence

from benchmarks import table
from benchmarks.contenders.segue import MODELS, client
from benchmarks.runner import percentiles, timed
from benchmarks.upstream import Answer, Request, Step, Upstream, steady
from benchmarks.workload import ANSWER, PROMPT

AT_ONCE, LATENCY, SLOW, SLOWER = 50, 0.1, 0.05, 20
HEDGE = 1.5 * LATENCY


def script(seed: int) -> Answer:
    """Replies take `LATENCY`, give or take a fifth, and a few of them many times that."""
    dice, answer = random.Random(seed), steady(ANSWER)

    def delayed(request: Request) -> Sequence[Step]:
        return [LATENCY * dice.uniform(0.8, 1.2) * (SLOWER if dice.random() < SLOW else 1), *answer(request)]

    return delayed


async def _latency(url: str, hedge: float | None, calls: int) -> Sequence[float]:
    route = {"instances": [MODELS["openai-responses"], MODELS["anthropic-messages"]], "hedge": hedge}
    async with client(url, routes={"pool": route}) as segue:

        async def call(number: int) -> str:
            if number % 2:
                return (await segue.achat(PROMPT, model="pool")).text
            async with segue.astream(PROMPT, model="pool") as stream:
                return "".join([text async for text in stream.text_stream])

        results = await timed(call, calls, AT_ONCE)
    if wrong := {text for text, _ in results} - {"".join(ANSWER)}:
        raise SystemExit(f"Wrong replies: {wrong}")
    return percentiles(seconds for _, seconds in results)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.hedging", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1,000 calls in place of 4,000")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    calls, rows, p99, requests = 1000 if options.quick else 4000, [], [], []
    for hedge in (None, HEDGE):
        with Upstream("benchmarks.hedging:script", seed=options.seed) as upstream:
            latency = asyncio.run(_latency(upstream.url, hedge, calls))
            requests.append(upstream.stats().requests)
        p99.append(latency[1])
        rows.append([f"`hedge: {hedge:g}`" if hedge else "No hedging", *latency, requests[-1]])
    cut, more = p99[0] / p99[1], requests[1] / requests[0] - 1
    table.show(
        [f"{calls:,} calls, half of them streamed", "p50 ms", "p99 ms", "Requests"],
        rows,
        f"p99 is cut {cut:.1f}-fold (target 5: {table.verdict(cut >= 5)}) "
        f"for {more:.1%} more requests (target 10%: {table.verdict(more <= 0.1)}).",
    )


if __name__ == "__main__":
    main()
