"""`segue batch`."""

import json
import subprocess
import threading

from tests.upstream import HANG, fail, says


def prompt(seen):
    return seen.body["messages"][-1]["content"]


def echo(seen):
    return says(prompt(seen).upper())


def results(path):
    return sorted(map(json.loads, path.read_bytes().splitlines()), key=lambda result: result["line"])


def test_each_line_gets_an_answer_or_an_error_by_its_number(command, upstream, tmp_path):
    lines = ['\ufeff"a"', "", '{"id": 7, "prompt": "b", "temperature": 0}', "{oops", '{"prompt": "c", "tempratur": 1}']
    lines += ['{"messages": [{"role": "user", "content": "d"}]}', "5"]
    (tmp_path / "in.jsonl").write_bytes("\r\n".join(lines).encode() + b'\r\n"\xff"')
    upstream.will(echo)
    done = command("batch", "in.jsonl", "--temperature", "1", status=1)
    found = results(tmp_path / "in.out.jsonl")
    assert [(r["line"], r["id"], r["text"]) for r in found if "text" in r] == [
        (1, None, "A"),
        (3, 7, "B"),
        (6, None, "D"),
    ]
    assert [r["line"] for r in found if "error" in r] == [4, 5, 7, 8]
    assert "Line 5: Unknown option tempratur" in done.stderr and "3 answered, 4 failed" in done.stderr
    assert {prompt(seen): seen.body["temperature"] for seen in upstream.seen} == {"a": 1, "b": 0, "d": 1}


def test_a_killed_run_is_taken_up_without_paying_twice(command, upstream, tmp_path):
    source, output, stuck = tmp_path / "in.jsonl", tmp_path / "out.jsonl", threading.Event()
    source.write_text('"a"\n"b"\n"c"\n"d"\n"e"\n')
    upstream.will(echo, fail(400), echo, lambda seen: stuck.set() or says(delay=HANG))
    arguments = ["batch", source, "-o", output, "--concurrency", "1"]
    with subprocess.Popen(command.argv(*arguments), stderr=subprocess.DEVNULL) as first:
        try:
            assert stuck.wait(30)
            assert "Another batch" in command(*arguments, status=1).stderr
        finally:
            first.kill()
    output.write_bytes(output.read_bytes() + b'{"line":4,"id":null,"dig')
    upstream.seen.clear()
    upstream.will(echo)
    command(*arguments)
    assert list(map(prompt, upstream.seen)) == ["b", "d", "e"]
    assert [result["text"] for result in results(output)] == list("ABCDE")

    before = output.read_bytes()
    source.write_text('"a"\n"x"\n"c"\n"d"\n"e"\n')
    assert "Line 2 of" in command(*arguments, status=1).stderr
    assert output.read_bytes() == before and len(upstream.seen) == 3


def test_another_file_is_never_written_over(command, upstream, tmp_path):
    (tmp_path / "in.jsonl").write_text('"a"\n')
    (tmp_path / "notes").write_text("Buy milk")
    assert "not a batch's result" in command("batch", "in.jsonl", "-o", "notes", status=1).stderr
    assert (tmp_path / "notes").read_text() == "Buy milk" and not upstream.seen


def test_a_json_list_is_refused_before_any_item_is_sent(command, upstream, tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(["a", "b"], indent=2))
    assert "is a JSON list" in command("batch", "in.json", status=1).stderr and not upstream.seen
