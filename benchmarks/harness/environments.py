"""Installs each peer on first use, in an environment of its own, because their dependencies conflict.

The environments are in the user's cache folder, so all checkouts share them. Delete a peer's folder there to move to
its newest release.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PEERS_FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "segue-benchmarks"

LIBRARY_PEERS = {
    "tensorzero": "tensorzero",
    "openai": "openai",
    "openai-aiohttp": "openai[aiohttp]",
    "pydantic-ai": "pydantic-ai-slim[openai]",
    "litellm": "litellm",
}
"""The pip requirement of each library that Segue is compared with."""

_REQUIREMENTS = LIBRARY_PEERS | {"litellm-proxy": "litellm[proxy]"}


class InstallError(Exception):
    """A peer cannot be installed."""


def find_python(contender: str) -> str:
    """Return a contender's interpreter, installing the contender if needed. Segue and the floor use this process's."""
    requirement = _REQUIREMENTS.get(contender)
    if requirement is None:
        return sys.executable

    folder = PEERS_FOLDER / contender
    python = str(folder / "bin" / "python")
    installed_marker = folder / "installed"
    if not installed_marker.exists():
        print(f"Installing {requirement} in {folder}", file=sys.stderr)
        _run_installer(contender, [sys.executable, "-m", "venv", "--clear", str(folder)])
        _run_installer(contender, _build_install_command(python, requirement))
        installed_marker.touch()
    return python


def find_portkey_script() -> str:
    """Return the script that starts Portkey's gateway, installing Portkey if needed."""
    folder = PEERS_FOLDER / "portkey"
    script = folder / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not script.exists():
        command = ["npm", "install", "--no-package-lock", "--prefix", str(folder), "@portkey-ai/gateway"]
        _run_installer("portkey", command)
    return str(script)


def get_package_name(contender: str) -> str:
    """Return the package whose version is shown for a contender."""
    if contender == "floor":
        return "aiohttp"
    requirement = LIBRARY_PEERS.get(contender, contender)
    return requirement.partition("[")[0]


def _build_install_command(python: str, requirement: str) -> list[str]:
    uv = shutil.which("uv")
    if uv:
        # Unlike pip, uv compiles nothing unless it is asked to. That would slow a peer's start.
        return [uv, "pip", "install", "--compile-bytecode", "-p", python, requirement]
    return [python, "-m", "pip", "install", requirement]


def _run_installer(contender: str, command: list[str]) -> None:
    program = command[0]
    if not shutil.which(program):
        raise InstallError(f"{contender} needs {program}.")
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        output = result.stderr or result.stdout
        last_line = output.strip().rpartition("\n")[2]
        raise InstallError(f"{contender} could not be installed: {last_line}")
