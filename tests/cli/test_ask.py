"""`segue ask`, and how any command fails."""

import json
import os
import subprocess
import sys

import pytest

from segue import local
from tests.endpoints import PNG
from tests.upstream import HANG, KEY, RESET, delta, fail, says, sse


def test_the_pipe_the_files_and_the_options_reach_the_model(command, upstream, tmp_path):
    (tmp_path / "dot.png").write_bytes(PNG)
    options = ["-f", "dot.png", "--system", "Be brief.", "--temperature", "0.5", "--max-tokens", "9"]
    done = command("ask", *options, "Sum", "up", input="\ufeff北京\r\n")
    assert (done.stdout, done.stderr) == ("ok\n", "")
    body = upstream.seen[0].body
    system, user = body["messages"]
    assert (system["content"], body["temperature"], body["max_tokens"]) == ("Be brief.", 0.5, 9)
    assert [part.get("text", part["type"]) for part in user["content"]] == ["image_url", "北京\n\nSum up"]


def test_a_pipe_gets_the_answer_once_and_is_told_of_waits_and_cuts(command, upstream):
    upstream.will(fail(429, retry_after=0.1), sse(delta("Half"), 0.05, RESET), says("Whole", finish="length"))
    done = command("ask", input="Hi")
    assert done.stdout == "Whole\n"
    assert all(words in done.stderr for words in ("Waiting", "Starting again", "cut off"))


def test_a_stream_that_never_ends_well_leaves_stdout_empty(command, upstream):
    command.configure(upstream.config(retry={"attempts": 1}))
    upstream.will(sse(delta("Half"), 0.05, RESET))
    assert command("ask", "-m", "chat/m", "Hi", status=1).stdout == ""


def test_a_key_chooses_its_provider_and_json_has_the_figures(command, upstream, monkeypatch):
    command.configure({"providers": {"deepseek": {"base_url": upstream.url}}})
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    done = command("ask", "--json", "Hi")
    reply = json.loads(done.stdout)
    assert f"Using {reply['model']}, as you have a key for deepseek" in done.stderr
    assert (reply["text"], reply["usage"]["input"], reply["cost"] > 0) == ("ok", 10, True)


def test_without_a_key_the_embedded_model_answers(embedded, command, upstream, tmp_path, monkeypatch):
    from platformdirs import user_cache_path

    folder = local.FALLBACK.replace("/", "--")
    (tmp_path / "segue/models").mkdir(parents=True)
    (tmp_path / "segue/models" / folder).symlink_to(user_cache_path("segue") / "models" / folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    command.configure({})
    upstream.will(fail(403))
    done = command("ask", "--temperature", "0", "--max-tokens", "8", "What is the capital of France?")
    assert "Paris" in done.stdout
    assert f"Cannot download {local.DEFAULT}" in done.stderr and f"Using local/{local.FALLBACK}" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who holds a pipe")
def test_an_idle_stdin_is_left_out_but_a_slow_pipeline_is_waited_for(command, upstream):
    lines = {"idle": '"$@" idle', "closed": '"$@" closed <&-', "slow": '(read go; echo late) | "$@" slow'}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    idle, closed, slow = (
        subprocess.Popen(["sh", "-c", s, "sh", *command.argv("ask")], **pipes) for s in lines.values()
    )
    with idle, closed, slow:
        assert b"Waiting for the text" in slow.stderr.readline()
        slow.stdin.close()
        assert [process.wait(30) for process in (idle, closed, slow)] == [0, 0, 0]
    assert sorted(seen.body["messages"][0]["content"] for seen in upstream.seen) == ["closed", "idle", "late\n\nslow"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ask"], "nothing to ask"),
        (["ask", "-f", "gone.pdf", "Hi"], "gone.pdf: No such file"),
        (["ask", "-m", "deepseek/deepseek-v4-pro", "Hi"], "Set DEEPSEEK_API_KEY"),
        (["--config", "gone.yaml", "ask", "Hi"], "gone.yaml"),
        (["sessions", "list", "--config", "gone.yaml"], "gone.yaml"),
    ],
)
def test_a_failure_is_one_line(command, arguments, words):
    done = command(*arguments, status=1)
    assert words in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


def test_a_reader_that_has_left_ends_it_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command.argv("ask", "Hi"), input=b"", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_closes_the_connection(command, upstream):
    upstream.will(sse(delta("Once upon"), HANG))
    terminal = command.on_terminal("ask", "Hi")
    terminal.expect("Once upon")
    terminal.press("\x03")
    terminal.expect("Interrupted.")
    assert terminal.process.wait(30) == 130 and upstream.left.wait(30)


def test_help_loads_no_command():
    slow_modules = {"segue.client", "rich", "aiohttp", "msgspec"}
    code = f"import sys, segue.cli; segue.cli.main([]); print({slow_modules} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "doctor" in printed and printed.endswith("set()\n")
