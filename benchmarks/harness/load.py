"""Sends HTTP requests to a gateway, and checks every reply."""

import asyncio
import math
import time

import aiohttp

from benchmarks.harness.gateways import Address
from benchmarks.workloads.histories import stamp_anew
from benchmarks.workloads.requests import HttpRequest


class WrongReplyError(Exception):
    """A reply lacks the text that the upstream sent."""


def send_load(
    address: Address,
    request: HttpRequest,
    expected: str,
    concurrency: int = 1,
    seconds: float = 0,
    max_requests: float = math.inf,
) -> list[float]:
    """Repeat a request, stamped anew each time, and return the seconds that each took.

    Each of the `concurrency` connections sends one request, and then goes on until `seconds` have passed or
    `max_requests` are done. Every reply must contain `expected`.
    """
    durations: list[float] = []
    expected_bytes = expected.encode()

    async def send_one(session: aiohttp.ClientSession) -> None:
        body = stamp_anew(request.body)
        start = time.perf_counter()
        async with session.request(request.method, request.path, data=body) as response:
            reply = await response.read()
        if expected_bytes not in reply:
            raise WrongReplyError(f"A wrong reply: {response.status} {reply[-300:]!r}")
        durations.append(time.perf_counter() - start)

    async def keep_sending(session: aiohttp.ClientSession, deadline: float) -> None:
        await send_one(session)
        while time.monotonic() < deadline and len(durations) < max_requests:
            await send_one(session)

    async def send_all() -> None:
        url = f"http://127.0.0.1:{address.port}"
        headers = address.headers | request.headers | {"content-type": "application/json"}
        async with aiohttp.ClientSession(url, headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:
            deadline = time.monotonic() + seconds
            await asyncio.gather(*(keep_sending(session, deadline) for _ in range(concurrency)))

    asyncio.run(send_all())
    return durations
