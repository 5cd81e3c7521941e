"""The script that runs llama.cpp's server. It imports nothing of Segue, and ends when its stdin closes.

It reads a line of JSON with `path`, `window` and `key`, and answers with a line that holds `url`, `window` and `tools`.
"""

import http.client
import importlib
import json
import os
import sys
import threading


def main() -> None:
    """Load the model, say where it listens, and serve."""
    asked = json.loads(sys.stdin.readline())
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # llama.cpp also logs to stdout.
    threading.Thread(target=_end_with_parent, daemon=True).start()

    # By default idle threads spin, which makes generation several times slower beside any other busy program.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    llama = importlib.import_module("xllamacpp")
    params = llama.CommonParams()
    params.model.path = asked["path"]
    params.model_alias = {os.path.basename(asked["path"])}  # Else replies carry the whole path.
    params.n_ctx = asked["window"]
    params.n_parallel = 1  # Slots would divide the window among them.
    params.ctx_shift = False
    params.cache_ram_mib = 1024  # Old prompts are otherwise kept up to 8 GiB.
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [asked["key"]]
    params.ui = params.endpoint_slots = False
    params.verbosity = 1  # Errors only.
    server = llama.Server(params)

    connection = http.client.HTTPConnection(server.listening_address.removeprefix("http://"))
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {asked['key']}"})
    props = json.load(connection.getresponse())
    connection.close()
    template = props["chat_template_caps"]
    facts = {
        "url": server.listening_address,
        "window": props["default_generation_settings"]["n_ctx"],
        "tools": template["supports_tools"] and template["supports_tool_calls"],
    }
    print(json.dumps(facts), file=answer, flush=True)
    threading.Event().wait()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
