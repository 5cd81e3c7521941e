"""MCP servers as sources of tools, through the official SDK."""

import asyncio
import base64
import contextlib
import os
from typing import Any, NamedTuple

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

_START_TIMEOUT = 120.0
"""Seconds for a server to start. `npx` and `uvx` may have to download it first."""
_HTTP_TIMEOUT = 30
_MAX_EVENT_BYTES = 64 << 20
_MAX_PAGES = 1000


class _Connection(NamedTuple):
    holder: asyncio.Task[None]
    """The task that keeps the connection open."""
    client: asyncio.Future[Any]
    """The SDK's client, once the server has started."""
    pid: int


class McpSource:
    """One server. It lives on the background loop, as the SDK's connection belongs to the task that opened it."""

    def __init__(self, name: str, settings: McpServer) -> None:
        self._name = name
        self.settings = settings
        self._connection: _Connection | None = None

    async def list_tools(self) -> list[Tool]:
        """List the server's tools. They can be called from any thread or loop."""
        descriptions = await bridge.run_in_background(self._fetch_descriptions())
        return [self._make_tool(description) for description in descriptions]

    async def close(self) -> None:
        """Stop the server, or leave it if it is remote."""
        if self._connection and self._connection.pid == os.getpid():
            await bridge.run_in_background(bridge.cancel_and_wait(self._connection.holder))

    async def _get_client(self) -> Any:
        """Get the SDK's client, and connect first if there is no connection or it has ended."""
        connection = self._connection
        if connection is None or connection.holder.done() or connection.pid != os.getpid():
            client = asyncio.get_running_loop().create_future()
            connection = _Connection(asyncio.create_task(self._hold_connection(client)), client, os.getpid())
            self._connection = connection
        return await asyncio.shield(connection.client)

    async def _hold_connection(self, client: asyncio.Future[Any]) -> None:
        """Connect, put the SDK's client into the future, and stay connected until this is cancelled."""
        try:
            async with asyncio.timeout(_START_TIMEOUT) as time_limit, contextlib.AsyncExitStack() as cleanup:
                transport = await self._open_transport(cleanup)
                connected = await cleanup.enter_async_context(require("mcp", "mcp").Client(transport))
                time_limit.reschedule(None)
                client.set_result(connected)
                await asyncio.Event().wait()
        except Exception as problem:
            while isinstance(problem, ExceptionGroup):
                problem = problem.exceptions[0]
            secrets = [self.settings.url or "", *self.settings.headers.values()]
            cause = redact(str(problem) or type(problem).__name__, secrets)
            if not client.done():
                client.set_exception(ConfigError(f"The MCP server {self._name} did not start: {cause}"))
        finally:
            client.cancel()

    async def _open_transport(self, cleanup: contextlib.AsyncExitStack) -> Any:
        mcp = require("mcp", "mcp")
        settings = self.settings
        path = f"mcp.{self._name}"
        if settings.command:
            command, *args = (expand_variables(word, path) for word in (settings.command, *settings.args))
            env = {name: expand_variables(value, path) for name, value in settings.env.items()}
            # The SDK passes on only a few harmless variables, so the server does not see the user's keys.
            return mcp.StdioServerParameters(command=command, args=args, env=env, cwd=settings.cwd)
        http = require("httpx2", "mcp")
        url = expand_variables(settings.url or "", path)
        http_client = http.AsyncClient(
            headers={name: expand_variables(value, path) for name, value in settings.headers.items()},
            timeout=http.Timeout(_HTTP_TIMEOUT, read=None),
            trust_env=not is_loopback(http.URL(url).host),
        )
        await cleanup.enter_async_context(http_client)
        open_transport = require("mcp.client.streamable_http", "mcp").streamable_http_client
        return open_transport(url, http_client=http_client, max_sse_event_size=_MAX_EVENT_BYTES)

    async def _fetch_descriptions(self) -> list[Any]:
        client = await self._get_client()
        descriptions = []
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            descriptions += page.tools
            cursor = page.next_cursor
            if cursor is None:
                break
        return descriptions

    async def _call_tool(self, name: str, arguments: Json) -> Any:
        try:
            client = await self._get_client()
            return await client.call_tool(name, arguments)
        except require("mcp", "mcp").ConnectionClosedError:
            await self.close()  # The next call starts it again. This one may have taken effect, so it is not repeated.
            raise

    def _make_tool(self, description: Any) -> Tool:
        async def call(**arguments: Any) -> ToolResult:
            result = await bridge.run_in_background(self._call_tool(description.name, arguments))
            parts = tuple(map(_convert_content, result.content))
            if not parts and result.structured_content is not None:
                parts = (Text(dumps(result.structured_content).decode()),)
            return ToolResult("", parts or "", bool(result.is_error))

        name = self.settings.prefix + description.name
        return Tool(name, description.description or "", description.input_schema, call)


class McpServers:
    """The MCP servers that one client has started."""

    def __init__(self) -> None:
        self._sources: list[McpSource] = []

    async def list_tools(self, snapshot: ConfigSnapshot, name: str | None, settings: Json) -> list[Tool]:
        """List the tools of the server that `settings` describe, or else of the config's server `name`, or of all."""
        servers = snapshot.config.mcp
        if settings:
            name = name or os.path.basename(settings.get("command") or "server")
            servers = load({"mcp": {name: settings}}).mcp
            validate(Config(mcp=servers), snapshot.providers)
        if name is not None and name not in servers:
            raise ConfigError(f"The config has no MCP server {name}.{suggest(name, servers)}")
        tools = []
        for chosen in [name] if name else servers:
            tools += await self._get_source(chosen, servers[chosen]).list_tools()
        return tools

    async def close(self) -> None:
        """Stop every server."""
        for source in self._sources:
            await source.close()

    def _get_source(self, name: str, settings: McpServer) -> McpSource:
        source = next((source for source in self._sources if source.settings == settings), None)
        if source is None:
            source = McpSource(name, settings)
            self._sources.append(source)
        return source


def _convert_content(content: Any) -> Text | Image | Audio | File:
    """Turn a block of a tool's result into a part. One of an unknown kind becomes its JSON."""
    block = getattr(content, "resource", content)
    text = getattr(block, "text", None)
    if text is not None:
        return Text(text)
    if data := getattr(block, "data", None) or getattr(block, "blob", None):
        return make_media(base64.b64decode(data), block.mime_type or "application/octet-stream")
    return Text(content.model_dump_json(exclude_none=True))
