"""Have the real Claude Code and Codex each do a turn with a tool call, through the gateway, on another format.

    unshare --net --map-root-user python -m scripts.try_coding_agents FOLDER

FOLDER holds the `claude` and `codex` programs. They get an empty environment and a dummy key, and the script refuses
to run unless loopback is the only network.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import launch
from tests.upstream import Upstream, call, says

_COMMAND = "echo proof-$((6*7))"
_SHELLS = {"Bash": {"command": _COMMAND}, "exec_command": {"cmd": _COMMAND}, "shell_command": {"command": _COMMAND}}


def model(seen):
    """A Chat Completions model that runs one command, and then tells what it printed."""
    body = seen.body
    if results := [message["content"] for message in body["messages"] if message["role"] == "tool"]:
        return says(f"It printed {results[-1]}")
    shell = next((name for tool in body.get("tools", ()) if (name := tool["function"]["name"]) in _SHELLS), None)
    return says("I will look.", call(shell, _SHELLS[shell])) if shell else says("Hello.")


def agents(folder, url):
    """Each program's arguments and variables."""
    provider = f'model_providers.segue={{name="Segue",base_url="{url}/v1",env_key="SEGUE_KEY",wire_api="responses"}}'
    claude = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    codex = ["exec", "--skip-git-repo-check", "-c", "model_provider=segue", "-c", provider, "-m", "coder"]
    yield [folder / "claude", "--model", "coder", "--allowedTools", "Bash", "-p", "Run it."], claude
    yield [folder / "codex", *codex, "Run it."], {"SEGUE_KEY": "dummy"}


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this in a network namespace of its own: see the top of the file.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    failed = False
    with Upstream(model) as upstream, tempfile.TemporaryDirectory() as home:
        config, log = Path(home, "segue.yaml"), Path(home, "log")
        config.write_text(json.dumps(upstream.config(routes={"coder": "chat/m"}, store=f"sqlite:///{home}/segue.db")))
        with launch(
            [sys.executable, "-m", "segue", "serve", "--config", config, "--port", "0"], "Serving", log
        ) as gateway:
            plain = {"HOME": home, "PATH": f"{Path(shutil.which('node') or '.').parent}:/usr/bin:/bin"}
            try:
                for argv, variables in agents(
                    Path(sys.argv[1]).resolve(), re.search(r"http://[\d.:]+\d", log.read_text())[0]
                ):
                    options = {"cwd": home, "env": plain | variables, "stdin": subprocess.DEVNULL, "timeout": 120}
                    done = subprocess.run(argv, capture_output=True, text=True, **options)
                    passed = done.returncode == 0 and "proof-42" in done.stdout
                    print(f"{argv[0].name}:", "passed" if passed else f"failed\n{done.stderr}", done.stdout, sep="\n")
                    failed |= not passed
            finally:
                gateway.terminate()
    sys.exit(failed)


if __name__ == "__main__":
    main()
