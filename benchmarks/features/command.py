"""The CPU time of the `segue` command, from its start to its end."""

import functools
import os
import subprocess
import sys

from benchmarks.contenders.segue import CHAT_MODEL
from benchmarks.features import Comparison, Setup
from benchmarks.harness.gateways import write_segue_config
from benchmarks.harness.processes import PROJECT_ROOT, build_environment
from benchmarks.harness.timing import make_timer, measure_in_turns


def measure_command(setup: Setup) -> list[Comparison]:
    """Compare `segue ask`, with its SQLite ledger, with a script that asks through the openai SDK."""
    config_path = write_segue_config(setup.upstream_url, setup.folder, routes={})
    script = f"from benchmarks.contenders.openai import make_sync_call; make_sync_call({setup.upstream_url!r})()"
    commands = {
        "segue": [sys.executable, "-m", "segue", "ask", "--config", config_path, "-m", CHAT_MODEL, "Hi"],
        "openai": [sys.executable, "-c", script],
    }
    environment = build_environment(setup.upstream_url)

    def run(command: list[str]) -> None:
        subprocess.run(command, cwd=PROJECT_ROOT, env=environment, input=b"", capture_output=True, check=True)

    timers = {
        name: make_timer(functools.partial(run, command), repeats=3, clock=_read_children_cpu_seconds)
        for name, command in commands.items()
    }
    costs = measure_in_turns(timers, setup.choose_rounds(5))
    return [Comparison("`segue ask`, start to end", costs["segue"], "an openai script", costs["openai"])]


def _read_children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
