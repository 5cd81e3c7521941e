"""MCP servers as sources of tools, through the official SDK."""

import asyncio
import base64
import contextlib
import os
from typing import Any

from segue.calls.snapshot import ConfigSnapshot
from segue.config import Config, expand_variables, load
from segue.config.settings import McpServer
from segue.config.validation import validate
from segue.core import bridge
from segue.core.errors import ConfigError, suggest
from segue.core.extras import require
from segue.core.json import Json, dumps
from segue.core.messages import Audio, File, Image, Text, ToolResult, make_media
from segue.core.secret import redact
from segue.core.tools import Tool
from segue.transport.proxies import is_loopback

_START = 120.0
"""Seconds for a server to start; `npx` and `uvx` may have to download it first."""
_MOST_PAGES = 1000


class McpServers:
    """The MCP servers that one client has started."""

    def __init__(self) -> None:
        self._sources: list[McpSource] = []

    async def list_tools(self, snapshot: ConfigSnapshot, name: str | None, settings: Json) -> list[Tool]:
        """List the tools of the server that `settings` describe, or else of the config's server `name`, or else of all."""
        servers = snapshot.config.mcp
        if settings:
            name = name or os.path.basename(settings.get("command") or "server")
            servers = load({"mcp": {name: settings}}).mcp
            validate(Config(mcp=servers), snapshot.providers)
        if name is not None and name not in servers:
            raise ConfigError(f"The config has no MCP server {name}.{suggest(name, servers)}")
        tools = []
        for chosen in [name] if name else servers:
            tools += await self._get_source(chosen, servers[chosen]).tools()
        return tools

    async def close(self) -> None:
        """Stop every server."""
        for source in self._sources:
            await source.close()

    def _get_source(self, name: str, server: McpServer) -> "McpSource":
        for source in self._sources:
            if source.server == server:
                return source
        self._sources.append(McpSource(name, server))
        return self._sources[-1]


class McpSource:
    """One server. It lives on the background loop, as the SDK's connection belongs to the task that opened it."""

    def __init__(self, name: str, server: McpServer) -> None:
        self._name, self.server = name, server
        self._running: tuple[asyncio.Task[None], asyncio.Future[Any], int] | None = None

    async def tools(self) -> list[Tool]:
        """The server's tools. Their calls go to it from any thread or loop."""
        return [self._tool(listed) for listed in await bridge.on_background(self._listed())]

    async def close(self) -> None:
        if self._running and self._running[2] == os.getpid():
            await bridge.on_background(bridge.cancel_and_wait(self._running[0]))

    async def _client(self) -> Any:
        """The connection, made anew if there is none or it has ended."""
        if self._running is None or self._running[0].done() or self._running[2] != os.getpid():
            ready = asyncio.get_running_loop().create_future()
            self._running = (asyncio.create_task(self._hold(ready)), ready, os.getpid())
        return await asyncio.shield(self._running[1])

    async def _hold(self, ready: asyncio.Future[Any]) -> None:
        server = self.server
        try:
            async with asyncio.timeout(_START) as starting, contextlib.AsyncExitStack() as stack:
                client = await stack.enter_async_context(require("mcp", "mcp").Client(await self._transport(stack)))
                starting.reschedule(None)
                ready.set_result(client)
                await asyncio.Event().wait()
        except Exception as problem:
            while isinstance(problem, ExceptionGroup):
                problem = problem.exceptions[0]
            said = redact(str(problem) or type(problem).__name__, [server.url or "", *server.headers.values()])
            if not ready.done():
                ready.set_exception(ConfigError(f"The MCP server {self._name} did not start: {said}"))
        finally:
            ready.cancel()

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        mcp, server, path = require("mcp", "mcp"), self.server, f"mcp.{self._name}"
        if server.command:
            command, *args = (expand_variables(word, path) for word in (server.command, *server.args))
            env = {name: expand_variables(value, path) for name, value in server.env.items()}
            # The SDK passes on only a few harmless variables, so the server does not see the user's keys.
            return mcp.StdioServerParameters(command=command, args=args, env=env, cwd=server.cwd)
        http, url = require("httpx2", "mcp"), expand_variables(server.url or "", path)
        headers = {name: expand_variables(value, path) for name, value in server.headers.items()}
        options = {
            "headers": headers,
            "timeout": http.Timeout(30, read=None),
            "trust_env": not is_loopback(http.URL(url).host),
        }
        client = await stack.enter_async_context(http.AsyncClient(**options))
        transport = require("mcp.client.streamable_http", "mcp").streamable_http_client
        return transport(url, http_client=client, max_sse_event_size=64 << 20)

    async def _listed(self) -> list[Any]:
        client, tools, cursor = await self._client(), [], None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if (cursor := page.next_cursor) is None:
                break
        return tools

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        try:
            return await (await self._client()).call_tool(name, arguments)
        except require("mcp", "mcp").ConnectionClosedError:
            await self.close()  # The next call starts it again. This one may have taken effect, so it is not repeated.
            raise

    def _tool(self, listed: Any) -> Tool:
        async def call(**arguments: Any) -> ToolResult:
            result = await bridge.on_background(self._call(listed.name, arguments))
            parts = tuple(map(_part, result.content))
            if not parts and result.structured_content is not None:
                parts = (Text(dumps(result.structured_content).decode()),)
            return ToolResult("", parts or "", bool(result.is_error))

        return Tool(self.server.prefix + listed.name, listed.description or "", listed.input_schema, call)


def _part(content: Any) -> Text | Image | Audio | File:
    inner = getattr(content, "resource", content)
    if (text := getattr(inner, "text", None)) is not None:
        return Text(text)
    if data := getattr(inner, "data", None) or getattr(inner, "blob", None):
        return make_media(base64.b64decode(data), inner.mime_type or "application/octet-stream")
    return Text(content.model_dump_json(exclude_none=True))
