"""Tools from a real MCP server."""

import asyncio
import sys
from pathlib import Path

import pytest

import segue
from tests.agent.test_tool_loop import calls, results
from tests.servers import free_port, launch
from tests.upstream import says

SERVER = str(Path(__file__).parent.parent / "mcp_server.py")
STDIO = {"command": sys.executable, "args": [SERVER]}


@pytest.fixture(params=["stdio", "http"])
def server(request, tmp_path):
    if request.param == "stdio":
        yield STDIO
        return
    port = free_port()
    with launch([sys.executable, SERVER, str(port)], "Uvicorn running", tmp_path / "mcp.log") as process:
        yield {"url": f"http://127.0.0.1:{port}/mcp"}
        process.kill()


def test_a_session_runs_a_servers_tools_from_any_loop(server, connect, upstream):
    client = connect(upstream.config(mcp={"shop": server}))
    tools = client.mcp("shop")
    assert (tools[0].name, tools[0].description) == ("price", "The price of an item.")
    upstream.will(calls(("price", {"item": "tea"}), ("price", {"item": "ghost"}), ("price", {}), ("photo", {})), says())
    session = client.session(model="chat/m", tools=tools)
    asyncio.run(session.asend("Go"))
    tea, ghost, wrong, photo = results(session)
    assert (tea.text, tea.is_error, ghost.is_error, "not run" in wrong.text) == ("tea costs FACT-7", False, True, True)
    assert photo.content == (segue.Image(b"PNG", "image/png"),)


def test_a_server_gets_only_its_own_variables_and_is_started_again_after_a_crash(client, upstream, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    session = client.session(model="chat/m", tools=client.mcp(**STDIO, env={"CURRENCY": "€"}, prefix="shop_"))
    upstream.will(calls(("shop_price", {"item": "crash"})), calls(("shop_price", {"item": "tea"})), says())
    session.send("Go")
    assert [result.is_error or result.text for result in results(session)] == [True, "tea costs FACT-7€"]


def test_a_server_that_does_not_start_is_named(client):
    for server in ({"command": "no-such-program"}, {"url": f"http://127.0.0.1:{free_port()}/mcp?token=hunter2"}):
        with pytest.raises(segue.ConfigError, match="The MCP server shop did not start") as caught:
            client.mcp("shop", **server)
        assert "hunter2" not in str(caught.value)
    with pytest.raises(segue.ConfigError, match="no MCP server"):
        client.mcp("other")
