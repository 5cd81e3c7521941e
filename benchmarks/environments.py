"""An environment for each peer, made on first use: their dependencies conflict."""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent / ".peers_cache"
PEERS = {
    "tensorzero": "tensorzero",
    "openai": "openai",
    "openai-aiohttp": "openai[aiohttp]",
    "pydantic-ai": "pydantic-ai-slim[openai]",
    "litellm": "litellm",
}
"""Each peer's requirement. Delete its folder to move to the newest release."""


class Unavailable(Exception):
    """A peer cannot be installed."""


def python_of(name: str) -> str:
    """The interpreter for a contender. Whatever is no peer runs in ours."""
    if name not in PEERS:
        return sys.executable
    home = FOLDER / name
    python, done = str(home / "bin" / "python"), home / "installed"
    if not done.exists():
        print(f"Installing {PEERS[name]} in {home}", file=sys.stderr)
        uv = shutil.which("uv")
        install = [uv, "pip", "install", "--compile-bytecode", "-p", python] if uv else [python, "-m", "pip", "install"]
        for command in ([sys.executable, "-m", "venv", "--clear", str(home)], [*install, PEERS[name]]):
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                why = (result.stderr or result.stdout).strip().rpartition("\n")[2]
                raise Unavailable(f"{name} could not be installed: {why}")
        done.touch()
    return python


def distribution(name: str) -> str:
    """The package whose version is a contender's."""
    return {"floor": "aiohttp"}.get(name) or PEERS.get(name, name).partition("[")[0]
