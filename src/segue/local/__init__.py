"""The embedded model: a GGUF file, from disk or the Hugging Face hub, served by llama.cpp in a child process."""

from segue.local.hub import Unavailable
from segue.local.server import Server, serve, stop

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
"""Small enough for a laptop, and able to call tools."""

FALLBACK = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""Tiny. It shows that everything works, and little more."""

__all__ = ["DEFAULT", "FALLBACK", "Server", "Unavailable", "serve", "stop"]
