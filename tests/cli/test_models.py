"""`segue models`."""

import json

from tests.upstream import KEY


def test_a_search_finds_the_catalogue_and_the_config(command, upstream):
    facts = {"window": 4096, "vision": False, "purposes": ["poetry"]}
    command.configure(upstream.config(providers={"own": {"models": {"verse": facts}}}))
    (row,) = json.loads(command("models", "POETRY", "tools", "--json").stdout)
    assert (row["name"], row["window"], row["price"], row["features"]) == ("own/verse", 4096, None, ["tools"])


def test_at_80_columns_every_name_is_whole(command, connect):
    terminal = command.on_terminal("models", "--provider", "fireworks")
    terminal.expect("? is unknown")
    assert set(connect().models("fireworks")) <= set(terminal.text.split())
    assert max(len(line) for line in terminal.text.splitlines() if " " in line) <= 80


def test_the_providers_show_whether_a_key_is_set_but_not_the_key(command, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    printed = command("models", "--providers").stdout
    rows = {line.split()[0]: line.split(None, 3)[2:] for line in printed.splitlines()}
    assert rows["deepseek"] == ["DEEPSEEK_API_KEY", "set"] and rows["groq"] == ["GROQ_API_KEY", "not set"]
    assert KEY not in printed
