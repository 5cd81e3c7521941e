"""The embedded llama.cpp server, and how its model is found."""

import hashlib
import http.client
import json
import os
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from segue import local
from segue.core.errors import ConfigError
from segue.local.hub import choose_file, locate

COMMIT = "a" * 40


def call(server, path, body=None, key=None):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    headers = {"Authorization": f"Bearer {key or server.key}"}
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        answer = response.status, json.load(response)
    connection.close()
    return answer


def chat(server, text, key=None, **options):
    body = {"messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 16, **options}
    return call(server, "/v1/chat/completions", body, key)


def test_it_answers_only_the_bearer_of_its_key(embedded):
    assert "Paris" in chat(embedded, "What is the capital of France?")[1]["choices"][0]["message"]["content"]
    assert chat(embedded, "Hi", key="wrong")[0] == 401
    assert call(embedded, "/")[0] == 404
    assert embedded.url.startswith("http://127.0.0.1:")
    assert embedded.key not in repr(vars(embedded))
    assert (embedded.window, embedded.tools, embedded.alive) == (8192, False, True)


def test_nothing_is_cut_to_fit_the_window(embedded):
    server = local.serve(local.FALLBACK, 200)
    status, refusal = chat(server, "word " * 300)
    assert (status, refusal["error"]["type"]) == (400, "exceed_context_size_error")
    assert refusal["error"]["n_ctx"] == server.window == 256
    reply = chat(server, "word " * 210, max_tokens=100, ignore_eos=True)[1]
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["total_tokens"] <= 256


def test_the_window_is_no_larger_than_the_model_was_trained_for(embedded):
    assert local.serve(local.FALLBACK, 9000).window == 8192


def test_threads_share_one_server_and_a_dead_one_is_replaced(embedded):
    embedded._process.kill()
    embedded._process.wait()
    assert not embedded.alive
    names = [local.FALLBACK, str(locate(local.FALLBACK))] * 2
    with ThreadPoolExecutor(4) as threads:
        (server,) = set(threads.map(local.serve, names))
    assert server.key != embedded.key
    assert chat(server, "Hi")[0] == 200
    local.stop()
    assert not server.alive


def test_a_template_with_tools_is_noticed(embedded, tmp_path):
    template = (
        "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
        "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    file = tmp_path / "工具 model.gguf"
    rewrite = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", template]
    subprocess.run([*rewrite, locate(local.FALLBACK), file], check=True, capture_output=True)
    assert local.serve(str(file), 256).tools
    local.stop()
    file.unlink()


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="It waits on a process descriptor, which needs Linux.")
def test_it_outlives_ctrl_c_but_not_its_parent(embedded):
    code = """
import os, signal, sys
from segue import local
server = local.serve(local.FALLBACK, 256)
signal.signal(signal.SIGINT, lambda *_: None)
os.killpg(0, signal.SIGINT)
if os.fork():
    print(server._process.pid, flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes) as parent:
        ended = os.pidfd_open(int(parent.stdout.readline()))
        assert not select.select([ended], [], [], 0.2)[0]
        parent.kill()  # Its fork lives on.
        assert select.select([ended], [], [], 30)[0]
        os.close(ended)


def test_a_file_that_is_no_model_gets_the_reason(tmp_path):
    (tmp_path / "a.gguf").write_text("<html>not a model</html>")
    with pytest.raises(ConfigError, match=r"(?s)could not load .*a\.gguf.*magic"):
        local.serve(str(tmp_path / "a.gguf"))


@pytest.mark.parametrize(
    ("on_import", "advice"),
    [
        ("raise ImportError('libgomp.so.1: cannot open shared object file')", "apt install libgomp1"),
        ("import signal; signal.raise_signal(signal.SIGILL)", "AVX2"),
    ],
)
def test_a_machine_that_cannot_run_it_is_told_why(on_import, advice, tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text(on_import)
    (tmp_path / "a.gguf").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=advice):
        local.serve("a.gguf")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match="`local` extra"):
        local.serve(local.FALLBACK)


@pytest.mark.parametrize(
    ("name", "window", "advice"),
    [
        ("small.gguf", None, "no file"),
        ("models/small.gguf", None, "no file"),
        ("/no/such/small.gguf", None, "no file"),
        ("qwen", None, "names no model"),
        ("../..", None, "names no model"),
        ("a/b", 0, "positive"),
    ],
)
def test_a_wrong_name_or_window_gets_advice(name, window, advice):
    with pytest.raises(ConfigError, match=advice):
        local.serve(name, window)


@pytest.mark.parametrize(
    ("files", "wanted", "chosen"),
    [
        (["m-Q8_0.gguf", "m.q4_k_m.gguf", "m-Q2_K.gguf"], None, "m.q4_k_m.gguf"),
        (["m-BF16.gguf", "m-Q8_0.gguf"], None, "m-Q8_0.gguf"),
        (["model.gguf"], None, "model.gguf"),
        (["m-BF16.gguf", "m-long-F16.gguf"], "f16", "m-long-F16.gguf"),
        (["m-Q2_K_L.gguf", "m-long-Q2_K.gguf"], "Q2_K", "m-long-Q2_K.gguf"),
        (["m-00002-of-00002.gguf", "m-00001-of-00002.gguf"], "m-00002-of-00002.gguf", "m-00001-of-00002.gguf"),
    ],
)
def test_the_choice_of_file(files, wanted, chosen):
    assert choose_file("a/b", files, wanted) == chosen


@pytest.fixture
def hub():
    """A hub on loopback that has the repository a/b, with `hub.files` in it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requested_paths.append(self.path)
            body = server.files.get(self.path.removeprefix(f"/a/b/resolve/{COMMIT}/"), b"")
            if self.path == "/api/models/a/b":
                siblings = [{"rfilename": name} for name in server.files]
                body = json.dumps({"id": "a/b", "sha": COMMIT, "siblings": siblings}).encode()
            self.send_response(200 if body else 403)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_paths = []
        server.files = {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def locate_in_new_process(name, port, home):
    """Return what a new process prints for a name: its file, or the error."""
    code = """
import sys
from segue.local.hub import ConfigError, locate
try:
    print(locate(sys.argv[1]))
except ConfigError as error:
    print(repr(error))
"""
    env = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HOME": str(home), "HF_HUB_DISABLE_TELEMETRY": "1"}
    return subprocess.check_output([sys.executable, "-c", code, name], env=env, text=True).removesuffix("\n")


def test_a_split_model_is_downloaded_whole_and_once(hub, tmp_path):
    parts = ["Q4_K_M/m-00001-of-00002.gguf", "Q4_K_M/m-00002-of-00002.gguf"]
    hub.files = {name: name.encode() for name in [*parts, "mmproj-Q4_K_M.gguf", "m-Q8_0.gguf"]}
    first = locate_in_new_process("a/b", hub.server_port, tmp_path)
    assert first.startswith(str(tmp_path)) and first.endswith(parts[0])
    assert sorted(file.read_text() for file in tmp_path.rglob("*.gguf")) == parts
    hub.requested_paths.clear()
    assert locate_in_new_process("a/b", hub.server_port, tmp_path) == first
    assert hub.requested_paths == []
    os.unlink(first.replace("00001-of", "00002-of"))
    assert locate_in_new_process("a/b", hub.server_port, tmp_path) == first
    assert len(list(tmp_path.rglob("*.gguf"))) == 2


def test_a_quant_or_a_file_can_be_named(hub, tmp_path):
    hub.files = {"m-Q4_K_M.gguf": b"4", "m-Q8_0.gguf": b"8"}
    assert locate_in_new_process("a/b:q8_0", hub.server_port, tmp_path).endswith("/m-Q8_0.gguf")
    assert locate_in_new_process("a/b/m-Q8_0.gguf", hub.server_port, tmp_path).endswith("/m-Q8_0.gguf")
    assert "has no Q3. It has m-Q8_0.gguf, m-Q4_K_M.gguf" in locate_in_new_process("a/b:Q3", hub.server_port, tmp_path)


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    hub.files = {"config.json": b'{"model_type": "gpt2"}', "tokenizer.json": b"{}", "model.safetensors": b"big"}
    assert "cannot convert a model with the gpt2 architecture" in locate_in_new_process(
        "a/b", hub.server_port, tmp_path
    )
    assert not any("safetensors" in path for path in hub.requested_paths)


def test_a_refusal_or_a_dead_hub_is_unavailable(hub, tmp_path):
    assert locate_in_new_process("a/c", hub.server_port, tmp_path).startswith(
        "Unavailable('Cannot download a/c: the hub refuses"
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert locate_in_new_process("a/b", closed.getsockname()[1], tmp_path).startswith("Unavailable(")
