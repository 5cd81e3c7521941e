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
    if not (requirement := (PEERS | {"litellm-proxy": "litellm[proxy]"}).get(name)):
        return sys.executable
    home = FOLDER / name
    python, done = str(home / "bin" / "python"), home / "installed"
    if not done.exists():
        print(f"Installing {requirement} in {home}", file=sys.stderr)
        uv = shutil.which("uv")
        install = [uv, "pip", "install", "--compile-bytecode", "-p", python] if uv else [python, "-m", "pip", "install"]
        for command in ([sys.executable, "-m", "venv", "--clear", str(home)], [*install, requirement]):
            _install(name, command)
        done.touch()
    return python


def portkey() -> str:
    """The script that starts Portkey's gateway."""
    script = FOLDER / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    if not script.exists():
        _install(
            "portkey",
            ["npm", "install", "--no-package-lock", "--prefix", str(FOLDER / "portkey"), "@portkey-ai/gateway"],
        )
    return str(script)


def _install(name: str, command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise Unavailable(f"{name} needs {command[0]}.")
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        why = (result.stderr or result.stdout).strip().rpartition("\n")[2]
        raise Unavailable(f"{name} could not be installed: {why}")


def distribution(name: str) -> str:
    """The package whose version is a contender's."""
    return {"floor": "aiohttp"}.get(name) or PEERS.get(name, name).partition("[")[0]
