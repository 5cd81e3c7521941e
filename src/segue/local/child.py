"""The script that runs llama.cpp's server in a child process. It imports nothing from Segue.

It reads one line of JSON from stdin, with `path`, `window` and `key`. When the model is loaded, it writes one line of
JSON to stdout, with `url`, `window` and `tools`. It exits when stdin closes, so it never outlives its parent.
"""

import http.client
import importlib
import json
import os
import sys
import threading
from typing import Any

_STDIN = 0
_STDOUT = 1
_STDERR = 2

_PROMPT_CACHE_MIB = 1024
"""The memory for old prompts. llama.cpp would otherwise keep up to 8 GiB of them."""

_LOG_ERRORS_ONLY = 1
_ANY_FREE_PORT = 0


def main() -> None:
    """Load the model, tell the parent where it listens, and serve until the parent has gone."""
    request = json.loads(sys.stdin.readline())
    # llama.cpp also logs to stdout. That goes to stderr instead, so that the parent reads only the report.
    to_parent = os.fdopen(os.dup(_STDOUT), "w")
    os.dup2(_STDERR, _STDOUT)
    threading.Thread(target=_exit_when_stdin_closes, daemon=True).start()

    server = _start_server(request["path"], request["window"], request["key"])
    report = _describe_server(server.listening_address, request["key"])
    print(json.dumps(report), file=to_parent, flush=True)
    threading.Event().wait()  # llama.cpp serves from its own threads.


def _start_server(path: str, window: int, key: str) -> Any:
    """Load a GGUF file, and start llama.cpp's server for it on loopback."""
    # By default, idle threads spin. That makes generation several times slower beside any other busy program.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    llama = importlib.import_module("xllamacpp")
    params = llama.CommonParams()
    params.model.path = path
    params.model_alias = {os.path.basename(path)}  # Without an alias, replies show the file's whole path.
    params.n_ctx = window
    params.n_parallel = 1  # Parallel slots would divide the window among them.
    params.ctx_shift = False  # Never drop the start of a prompt to make room.
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.hostnames = ["127.0.0.1"]
    params.port = _ANY_FREE_PORT
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = _LOG_ERRORS_ONLY
    return llama.Server(params)


def _describe_server(url: str, key: str) -> dict[str, object]:
    """Ask the running server for its real window, and whether its chat template supports tools."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
    properties = json.load(connection.getresponse())
    connection.close()
    template = properties["chat_template_caps"]
    return {
        "url": url,
        "window": properties["default_generation_settings"]["n_ctx"],
        "tools": template["supports_tools"] and template["supports_tool_calls"],
    }


def _exit_when_stdin_closes() -> None:
    os.read(_STDIN, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
