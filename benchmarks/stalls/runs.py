"""Runs a case once in a new process, and measures its longest stall.

One small call comes first, because the cost of starting up has a benchmark of its own.
"""

import asyncio
import time
from typing import NamedTuple

import segue
from benchmarks.harness.load import send_load
from benchmarks.harness.processes import Worker
from benchmarks.stalls.cases import CASES, Case
from benchmarks.stalls.deployment import PLAIN_ROUTE, Deployment
from benchmarks.stalls.ticker import Ticker
from benchmarks.workloads import ANSWER, SMALL_MESSAGES
from benchmarks.workloads.requests import build_chat_request

_BACKGROUND_SECONDS = 0.3
"""The wait after the work. A stall in what it leaves to the background, such as the ledger, counts too."""


class Run(NamedTuple):
    """The figures of one run, in seconds on the clock."""

    longest_stall: float
    duration: float


def run_in_library(case: Case, size: int, deployment: Deployment) -> Run:
    with Worker("segue", deployment.upstream_url) as worker:
        function = "benchmarks.stalls.runs:measure_library_call"
        return Run(*worker.run(function, title=case.title, size=size, config_path=deployment.config_path))


async def measure_library_call(title: str, size: int, config_path: str) -> Run:
    """Do the work of the case with this title. This runs inside a worker."""
    case = next(case for case in CASES if case.title == title)
    async with segue.Client(config_path) as client:
        await client.achat(SMALL_MESSAGES, model=PLAIN_ROUTE)
        call = case.make_library_call(client, size)

        ticker = Ticker()
        start = time.perf_counter()
        result = await call()
        duration = time.perf_counter() - start
        await asyncio.sleep(_BACKGROUND_SECONDS)
        longest_stall = ticker.take_longest_stall()

    if case.expected not in str(result):
        raise ValueError(f"A wrong result: {str(result)[:200]}")
    return Run(longest_stall, duration)


def run_in_gateway(case: Case, size: int, deployment: Deployment) -> Run:
    request = case.build_request(size)
    with deployment.start_gateway() as gateway:
        send_load(gateway.address, build_chat_request(PLAIN_ROUTE, SMALL_MESSAGES), ANSWER)
        gateway.take_longest_stall()  # This discards the stalls of starting up.

        [duration] = send_load(gateway.address, request, case.expected)
        time.sleep(_BACKGROUND_SECONDS)
        return Run(gateway.take_longest_stall(), duration)
