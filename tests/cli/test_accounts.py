"""`segue usage`, `segue logs`, `segue memory`, and MCP tools in the chat."""

import csv
import io
import json

from tests.agent.test_mcp import STDIO
from tests.memory.test_memories import EMBED
from tests.telemetry.test_ledger import busy_day
from tests.upstream import call, fail, says


def test_usage_shows_each_purposes_share(embedder, command, upstream, connect, sqlite_url):
    purposes = EMBED | {"summary": "chat/cheap", "memory": "chat/cheap"}
    config = upstream.config(
        store=sqlite_url, purposes=purposes, routes={"r": {"model": "chat/down", "fallbacks": ["chat/m"]}}
    )
    command.configure(config)
    reply = busy_day(connect(config), upstream)
    table = command("usage", "--by", "purpose", "--session", "s").stdout
    assert all(word in table for word in ("main", "summary", "memory", "█", "P99", "33%"))
    rows = {row["purpose"]: row for row in json.loads(command("usage", "--by", "purpose", "--json").stdout)}
    assert (rows["main"]["cost"], rows["main"]["attempts"]) == (reply.cost, 3)


def test_csv_cells_stay_text_and_unknown_prices_are_not_zero(command, upstream, connect, sqlite_url):
    command.configure(config := upstream.config(store=sqlite_url, providers={"new": {}}))
    users = ["=HYPERLINK(1)", "@a", " +1", "007", 'a,"b"\nc', "[red]\x1b[2J"]
    with connect(config) as client:
        for user in users:
            client.chat("Hi", model="new/m", user=user)
    rows = list(csv.DictReader(io.StringIO(command("usage", "--by", "user", "--csv").stdout)))
    assert {row["user"] for row in rows} == {*(f"'{user}" for user in users[:4]), users[4], "[red]\ufffd[2J"}
    table = command("usage", "--by", "user").stdout
    assert ("6 attempts of unknown price" in table, "[red]" in table, "\x1b" in table) == (True, True, False)
    assert "Did you mean model?" in command("usage", "--by", "modle", status=1).stderr


def test_logs_show_and_follow_calls(command, upstream):
    upstream.will(fail(500, "Overheated"), says())
    command.configure(upstream.config())
    command("ask", "-m", "chat/first", "Hi")
    assert [json.loads(line)["outcome"] for line in command("logs", "--json").stdout.splitlines()] == ["server", "ok"]
    following = command.on_terminal("logs", "-f")
    following.expect("Overheated")
    command("ask", "-m", "chat/second", "Hi")
    following.expect("chat/second")
    assert following.text.count("chat/first") == 2


def test_memories_are_added_searched_and_deleted(embedder, command):
    command.configure({"purposes": EMBED})
    id = command("memory", "add", "Ada keeps bees.", "-u", "ada").stdout.split()[0]
    assert command("memory", "search", "honey", "--user", "ada").stdout == f"{id}  Ada keeps bees.\n"
    command("memory", "delete", id, "-u", "bob", status=1)
    command("memory", "delete", id, "-u", "ada")
    assert command("memory", "-u", "ada", "--json").stdout == "[]\n"


def test_the_chat_asks_before_it_runs_an_mcp_tool(command, upstream):
    command.configure(upstream.config(mcp={"shop": STDIO}))
    upstream.will(*[says("", call("price", {"item": "tea"})), says("Well.")] * 3)
    chat = command.on_terminal("chat", "-m", "chat/m")
    for key, result in (("y", "costs FACT-7"), ("", "The user said no")):
        chat.type("How much?\r")
        chat.expect("Run price? [y/N]")
        chat.press(f"{key}\r")
        chat.expect(result)
    assert chat.leave() == 0
    assert "no terminal" in command("chat", "-m", "chat/m", input="How much?\ny\n").stderr


def test_the_command_works_under_a_budget_by_user(command, upstream):
    config = upstream.config(budgets=[{"by": "user", "usd": 5}], routes={"r": "chat/m"})
    command.configure(config | {"providers": {"chat": config["providers"]["chat"]}})
    assert command("ask", "-m", "r", "--user", "ada", "Hi").stdout == "ok\n"
    assert "All checks passed" in command("doctor").stdout
