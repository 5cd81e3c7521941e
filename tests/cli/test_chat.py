"""`segue chat`, on a terminal and through a pipe."""

import json

from tests import endpoints
from tests.upstream import HANG, RESET, STOP, call, delta, fail, says, sse

HOSTILE = "[bold]a[/bold] \x1b]0;title\x07 \x9b2J <http://x.example/%1b]0;link%07> List<String>"


def sent_contents(seen):
    return [message["content"] for message in seen.body["messages"]]


def test_a_conversation_is_carried_through_a_switch_and_continued(command, referee):
    command.configure(endpoints.config(referee))
    terminal = command.on_terminal("chat", "-m", "anthropic/claude-sonnet-5-6", "--reasoning", "high")
    terminal.type("\x1b[200~One FACT-one\rand FACT-two\x1b[201~\r")
    terminal.expect(" out · $")
    terminal.type("/model groq\r")
    terminal.expect("No key for groq")
    terminal.type("/model mistral-medium-lat\t")
    terminal.expect("mistral/mistral-medium-latest")
    terminal.press("\r")
    terminal.expect("Switched to mistral/mistral-medium-latest")
    terminal.type("And now?\r")
    terminal.expect("mistral/mistral-medium-latest · ")
    assert terminal.leave() == 0
    assert "THOUGHT-" in terminal.text

    done = command("chat", "-c", "-m", "deepseek/deepseek-v4-pro", input="Again?\n")
    assert "Switched to deepseek" in done.stderr and "FACT-one" in done.stdout and "THOUGHT-" not in done.stdout
    assert len(referee.log) == 3 and not endpoints.refusals(referee)
    assert all({"FACT-one", "FACT-two"} <= set(entry["facts"]) for entry in referee.log)


def test_it_outlives_ctrl_c_errors_and_breaks_and_obeys_no_escape(command, upstream):
    upstream.will(
        sse(delta("Once upon"), HANG),
        fail(400, HOSTILE),
        fail(429, retry_after=0.9),
        sse(delta("Half"), 0.05, RESET),
        says("", call("look", {"at": "\x1b]0;tool\x07"})),
        sse(delta(reasoning_content="Secretly"), delta(HOSTILE), STOP, "[DONE]"),
    )
    terminal = command.on_terminal("chat", "--hide-reasoning")
    terminal.type("First\r")
    terminal.expect("Once upon")
    terminal.press("\x03")
    terminal.expect("Cancelled")
    assert upstream.left.wait(30)
    terminal.type("Second\r")
    terminal.expect("Error: ")
    terminal.type("Third\r")
    for text in ("Waiting (rate limit): 1 s", "Starting again", "→ look", "← error", "[bold]a[/bold]", "List<String>"):
        terminal.expect(text)
    assert terminal.leave() == 0
    assert sent_contents(upstream.seen[2]) == ["Third"]
    assert b"\x1b]" not in terminal.raw and "\x9b" not in terminal.text and "Secretly" not in terminal.text


def test_the_commands_work_through_a_pipe(command, upstream, tmp_path):
    small = {"models": {"s": {"window": 2000, "tools": "emulated"}}}
    command.configure(upstream.config(providers={"small": small}, purposes={"main": "chat/m"}))
    (tmp_path / "my notes.txt").write_text("Buy milk")
    lines = ["/system Be brief.", "/attach 'my notes.txt'", "One", "/fork copy", "/model small/s", "Two", "/context"]
    lines += ["/compact", "/help", "/modle", "/clear", "/etc/hosts", "/exit", "Never sent"]
    done = command("chat", "--session", "first", input="\n".join(lines), status=1)

    assert "Buy milk" in str(sent_contents(upstream.seen[0])) and sent_contents(upstream.seen[1])[-2:] == ["ok", "Two"]
    assert sent_contents(upstream.seen[-1]) == ["Be brief.", "/etc/hosts"]
    for words in ("window is small", "emulated", "cost unknown", "10 in, 5 out · $0.00002", "Did you mean /model?"):
        assert words in done.stderr
    assert "of 2,000 tokens" in done.stdout and "4 messages saved" in done.stdout and "/fork [ID]" in done.stdout
    saved = [(row["id"], row["model"], row["messages"]) for row in json.loads(command("sessions", "--json").stdout)]
    assert saved == [("copy", "small/s", 2), ("first", "chat/m", 2)]
    assert (tmp_path / "data/segue/segue.db").exists()
