"""Starts the processes in which contenders are measured."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, Self

from benchmarks.harness.environments import find_python

PROJECT_ROOT = Path(__file__).parents[2]

_LITELLM_DOWNLOADS = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES".split()
"""Files that LiteLLM downloads unless it is told to use its own copies."""


def build_environment(upstream_url: str) -> dict[str, str]:
    """Build a contender's environment variables, with none of the user's keys and no way to the internet.

    The upstream is the HTTPS proxy. It refuses every such request and keeps a list of them.
    """
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
        **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_DOWNLOADS},
        "LITELLM_MODE": "PRODUCTION",  # Otherwise it looks for a .env file.
        "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
        "RUST_LOG": "warn",
        "HF_HUB_OFFLINE": "1",
        "HTTPS_PROXY": upstream_url,
        "NO_PROXY": "127.0.0.1",
    }


def exchange_json(process: subprocess.Popen[bytes], message: object) -> Any:
    """Send a line of JSON to a child process, and return the JSON line that it answers with."""
    assert process.stdin and process.stdout
    process.stdin.write(json.dumps(message).encode() + b"\n")
    process.stdin.flush()
    line = process.stdout.readline()
    if not line:
        raise SystemExit(f"{process.args!r} failed. Its error is above.")
    return json.loads(line)


class Worker:
    """A process in a contender's environment, which runs functions on request. Its program is `worker.py`."""

    def __init__(self, contender: str, upstream_url: str) -> None:
        self._process = subprocess.Popen(
            [find_python(contender), "-m", "benchmarks.harness.worker"],
            cwd=PROJECT_ROOT,
            env=build_environment(upstream_url),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def run(self, function: str, **arguments: object) -> Any:
        """Run a sync or async function, named as `module:function`. Its arguments and result are JSON values."""
        return exchange_json(self._process, [function, arguments])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()


def run_program(contender: str, upstream_url: str, code: str) -> Any:
    """Run Python code in a new process of a contender's environment, and return the JSON value that it prints last."""
    result = subprocess.run(
        [find_python(contender), "-c", code],
        cwd=PROJECT_ROOT,
        env=build_environment(upstream_url),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout.splitlines()[-1])
