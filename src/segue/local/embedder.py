"""Embeddings on this machine: an ONNX model from the Hugging Face hub, run by fastembed."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.local.hub import asking_hub

_SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_POOLING = "1_Pooling/config.json"
_WEIGHTS = "onnx/model.onnx"

_models: dict[str, tuple[Any, int]] = {}
"""Each with the most tokens that it reads of a text."""
_loading: dict[str, threading.Lock] = {}


def embed(name: str, texts: list[str], query: bool) -> tuple[list[list[float]], int, int]:
    """The vectors, the tokens that were read, and how many texts were cut. It blocks, at first for the download."""
    with _loading.setdefault(name, threading.Lock()):
        if name not in _models:
            _models[name] = _load(name)
    model, most = _models[name]
    texts = [text.encode(errors="replace").decode() for text in texts]  # The tokenizer refuses half a surrogate pair.
    vectors = [vector.tolist() for vector in (model.query_embed if query else model.passage_embed)(texts)]
    counts = [model.token_count(text) for text in texts]
    return vectors, sum(counts), counts.count(most)


def _load(name: str) -> tuple[Any, int]:
    models = require("fastembed", "memory").TextEmbedding
    known = next((model for model in models.list_supported_models() if model["model"].lower() == name.lower()), None)
    if known and known["sources"]["hf"]:
        folder = _download(known["sources"]["hf"], known["model_file"], *known["additional_files"])
    else:
        folder = _download(name, _WEIGHTS, f"{_WEIGHTS}_data", _POOLING)
    try:
        if not known:
            _register(name, folder)
        model = models(name, cache_dir=str(folder), specific_model_path=str(folder))
        return model, model.token_count("a " * 33_000)
    except Exception as problem:  # The errors of ONNX Runtime and of the tokenizer share no base class.
        raise ConfigError(f"local/{name} cannot be loaded from {folder}: {problem}") from None


def _download(repo: str, weights: str, *more: str) -> Path:
    # fastembed's own download waits 39 s before it reports a wrong name, and keeps models in a temporary folder.
    hub, wanted = require("huggingface_hub", "memory"), [*_SETTINGS, weights, *more]
    with contextlib.suppress(OSError, ValueError):
        folder = Path(hub.snapshot_download(repo, allow_patterns=wanted, local_files_only=True))
        if all((folder / file).exists() for file in (weights, "tokenizer.json", "tokenizer_config.json")):
            return folder
    with asking_hub(repo):
        folder = Path(hub.snapshot_download(repo, allow_patterns=wanted))
    if not (folder / weights).exists():
        raise ConfigError(f"{repo} has no {weights}. Name an ONNX model, such as local/Xenova/all-MiniLM-L6-v2.")
    return folder


def _register(name: str, folder: Path) -> None:
    """Describe a model that fastembed does not know. Sentence Transformers takes the mean unless told otherwise."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    said = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
    modes = {"pooling_mode_cls_token": "CLS", "pooling_mode_lasttoken": "LAST_TOKEN"}
    pooling = PoolingType[next((mode for key, mode in modes.items() if said.get(key)), "MEAN")]
    size = json.loads((folder / "config.json").read_bytes()).get("hidden_size", 0)
    TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), size, _WEIGHTS)


def _after_fork() -> None:
    # A session's threads do not come along, and to free it would wait for them.
    _models.update({f"{os.getpid()} {name}": _models.pop(name) for name in list(_models)})
    _loading.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
