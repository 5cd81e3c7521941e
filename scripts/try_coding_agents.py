"""Tries the real Claude Code and Codex through the gateway, against a fake model that speaks another format.

Each program must complete one turn that includes a tool call.

    unshare --net --map-root-user python -m scripts.try_coding_agents FOLDER

FOLDER holds the `claude` and `codex` programs. They get an almost empty environment and a dummy key, and the script
refuses to run unless loopback is the only network.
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
_EXPECTED_OUTPUT = "proof-42"  # Only a shell that has run the command can produce this.

_SHELL_TOOLS = {
    "Bash": {"command": _COMMAND},
    "exec_command": {"cmd": _COMMAND},
    "shell_command": {"command": _COMMAND},
}
"""The names that the programs give their shell tool, each with the arguments that run the command."""

_TIMEOUT_SECONDS = 120


def answer_request(request):
    """Act as a Chat Completions model that runs one command, and then reports what it printed."""
    tool_results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
    if tool_results:
        return says(f"It printed {tool_results[-1]}")
    for tool in request.body.get("tools", ()):
        name = tool["function"]["name"]
        if name in _SHELL_TOOLS:
            return says("I will look.", call(name, _SHELL_TOOLS[name]))
    return says("Hello.")


def list_agents(folder, gateway_url):
    """List each program's command line, with the environment variables that point it at the gateway."""
    claude_command = [folder / "claude", "--model", "coder", "--allowedTools", "Bash", "-p", "Run it."]
    claude_variables = {
        "ANTHROPIC_BASE_URL": gateway_url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    provider = f'{{name="Segue",base_url="{gateway_url}/v1",env_key="SEGUE_KEY",wire_api="responses"}}'
    codex_settings = ["-c", "model_provider=segue", "-c", f"model_providers.segue={provider}"]
    codex_command = [folder / "codex", "exec", "--skip-git-repo-check", *codex_settings, "-m", "coder", "Run it."]
    return [(claude_command, claude_variables), (codex_command, {"SEGUE_KEY": "dummy"})]


def run_agent(command, variables, home):
    """Run one program, print how it went, and return whether it succeeded."""
    node_folder = Path(shutil.which("node") or ".").parent
    environment = {"HOME": home, "PATH": f"{node_folder}:/usr/bin:/bin"} | variables
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=home,
        env=environment,
        stdin=subprocess.DEVNULL,
        timeout=_TIMEOUT_SECONDS,
    )
    succeeded = result.returncode == 0 and _EXPECTED_OUTPUT in result.stdout
    print(f"{command[0].name}:")
    print("passed" if succeeded else f"failed\n{result.stderr}")
    print(result.stdout)
    return succeeded


def set_up_loopback():
    """Exit unless loopback is the only network. Then bring it up, as it starts down in a new namespace."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        sys.exit("Run this in a network namespace of its own: see the top of the file.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main():
    """Start the fake model and the gateway, try each program, and exit with 1 if any failed."""
    set_up_loopback()
    folder = Path(sys.argv[1]).resolve()
    with Upstream(answer_request) as upstream, tempfile.TemporaryDirectory() as home:
        config = upstream.config(routes={"coder": "chat/m"}, store=f"sqlite:///{home}/segue.db")
        config_file = Path(home, "segue.yaml")
        config_file.write_text(json.dumps(config))
        log_file = Path(home, "log")
        serve_command = [sys.executable, "-m", "segue", "serve", "--config", config_file, "--port", "0"]
        with launch(serve_command, "Serving", log_file) as gateway:
            try:
                gateway_url = re.search(r"http://[\d.:]+\d", log_file.read_text()).group()
                agents = list_agents(folder, gateway_url)
                successes = [run_agent(command, variables, home) for command, variables in agents]
            finally:
                gateway.terminate()
    sys.exit(0 if all(successes) else 1)


if __name__ == "__main__":
    main()
