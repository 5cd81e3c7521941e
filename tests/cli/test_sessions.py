"""`segue sessions`."""

import json

import pytest

import segue
from segue.core.messages import Origin
from tests.endpoints import PNG


def test_an_export_comes_back_whole_and_overwrites_nothing(command, connect, upstream, tmp_path):
    config = upstream.config(store=f"sqlite:///{tmp_path}/own.db")
    command.configure(config)
    client = connect(config)
    thought = (segue.Reasoning("Hm", {"signature": "abc"}), segue.ToolCall("c1", "look", {"at": 1}))
    messages = [
        segue.Message.of("user", "北京 \x1b[2J", segue.Image(PNG, "image/png"), pinned=True),
        segue.Message("assistant", thought, Origin("claude", "m", "account")),
        segue.Message("tool", (segue.ToolResult("c1", (segue.Image(PNG, "image/png"),)),)),
    ]
    session = client.session("a", model="chat/m", system="Be brief.", user="ada", metadata={"style": "dry"})
    session.add(messages)
    session.send("Go on")
    before, history = client.sessions()[0], session.messages

    shown = command("sessions", "show", "a").stdout
    assert "北京" in shown and "→ look" in shown and "\x1b" not in shown
    command("sessions", "export", "a", "-o", "a.json")
    assert "already a session a" in command("sessions", "import", "a.json", status=1).stderr
    command("sessions", "delete", "a")
    assert not client.sessions()
    assert command("sessions", "import", "a.json").stdout == "a\n"
    (after,) = client.sessions()
    assert (after.user, after.fields, session.messages) == ("ada", before.fields, history)


def test_a_list_of_openai_messages_can_be_imported_and_continued(command, upstream):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    command("sessions", "import", "-", "--id", "old", input="\ufeff" + json.dumps(messages))
    command("chat", "-c", input="More\n")
    assert upstream.seen[0].body["messages"][:2] == messages
    assert command("sessions").stdout.splitlines()[1].split()[::3] == ["old", "4"]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ('{"format": "segue-session", "version": 2, "turns": []}', "Upgrade Segue"),
        ('{"format": "segue-session", "version": 1, "messages": [], "fields": {"model": 5}}', "$.model"),
        ('[{"role": "user"}]', "lacks 'content'"),
    ],
)
def test_a_file_that_cannot_be_read_stores_nothing(command, tmp_path, document, words):
    assert words in command("sessions", "import", "-", input=document, status=1).stderr
    assert not (tmp_path / "data").exists()
