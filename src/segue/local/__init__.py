"""The embedded model: a GGUF file, from disk or the Hugging Face hub, that llama.cpp serves in a child process.

`embedder.py` is separate from that. It makes embeddings in this process, with an ONNX model from the same hub.
"""

from segue.local.hub import Unavailable
from segue.local.server import Server, serve, stop

DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
"""The usual embedded model. It is small enough for a laptop, and can call tools."""

FALLBACK = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""A tiny model. It can show that everything works, but is good for little else."""

__all__ = ["DEFAULT", "FALLBACK", "Server", "Unavailable", "serve", "stop"]
