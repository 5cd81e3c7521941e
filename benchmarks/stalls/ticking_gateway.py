"""Runs the `segue` command with a ticker on the gateway's event loop.

The first argument is a port on loopback, and the others go to `segue`. Each connection to that port is answered with
the seconds of the longest stall since the connection before it.
"""

import asyncio
import runpy
import socket
import sys

import uvicorn

from benchmarks.stalls.ticker import Ticker


def main() -> None:
    report_port = int(sys.argv.pop(1))
    start_up = uvicorn.Server.startup

    async def start_up_with_ticker(server: uvicorn.Server, sockets: list[socket.socket] | None = None) -> None:
        ticker = Ticker()

        def report(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.write(f"{ticker.take_longest_stall()}\n".encode())
            writer.close()

        await asyncio.start_server(report, "127.0.0.1", report_port)
        await start_up(server, sockets)

    # A server of our own would lack what `segue serve` sets up, such as its settings for the garbage collector.
    uvicorn.Server.startup = start_up_with_ticker  # type: ignore[method-assign, assignment]
    runpy.run_module("segue", run_name="__main__")


if __name__ == "__main__":
    main()
