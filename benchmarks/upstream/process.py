"""Starts the upstream's process, and asks it what it has seen."""

import subprocess
import sys
from collections.abc import Collection
from typing import Any, Self

from benchmarks.harness.processes import PROJECT_ROOT, exchange_json
from benchmarks.upstream.server import Statistics


class Upstream:
    """A running upstream. `script` is named as `module:function`, and is called with `arguments`.

    `urls` holds an address for each of its `port_count` ports, and `url` is the first of them.
    """

    def __init__(
        self, script: str = "benchmarks.upstream.scripts:answer_with_text", port_count: int = 1, **arguments: Any
    ) -> None:
        command = [sys.executable, "-m", "benchmarks.upstream.server"]
        self._process = subprocess.Popen(command, cwd=PROJECT_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ports: list[int] = exchange_json(self._process, [script, port_count, arguments])
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.url = self.urls[0]

    def fetch_statistics(self) -> Statistics:
        return Statistics(*exchange_json(self._process, None))

    def require_no_downloads(self, allowed: Collection[str] = ()) -> None:
        """End the benchmark if a contender has sent anything but calls to a model and the `allowed` requests."""
        refused = set(self.fetch_statistics().refused_requests).difference(allowed)
        if refused:
            raise SystemExit(f"A contender tried to fetch something, and was refused: {sorted(refused)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()  # This closes its input, which ends it.
