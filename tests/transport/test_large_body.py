"""A large request body arrives whole, and sending it makes no copy that would hold up the event loop."""

import asyncio
import hashlib
import tracemalloc

from aiohttp import web

from segue.transport.http import ConnectionPools, ConnectionSettings

MEGABYTE = 1 << 20


async def describe_body(request):
    digest = hashlib.sha256()
    async for chunk in request.content.iter_any():
        digest.update(chunk)
    return web.json_response([request.content_length, request.content_type, digest.hexdigest()])


async def send_to_own_server(body):
    app = web.Application()
    app.router.add_post("/", describe_body)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    pools = ConnectionPools()
    try:
        url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
        response = await pools.send(ConnectionSettings(), url, {"content-type": "application/json"}, body)
        return await response.json()
    finally:
        await pools.close()
        await runner.cleanup()


def test_a_large_body_arrives_whole_and_is_never_copied():
    body = bytes(range(251)) * (32 * MEGABYTE // 251)
    tracemalloc.start()
    try:
        received = asyncio.run(send_to_own_server(body))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert received == [len(body), "application/json", hashlib.sha256(body).hexdigest()]
    assert peak_bytes < len(body) / 2
