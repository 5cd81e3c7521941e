"""Makes embeddings on this machine, with an ONNX model from the Hugging Face hub that fastembed runs."""

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.local.hub import translate_hub_errors

_EXTRA = "memory"
"""The extra of Segue that installs fastembed."""

_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_SETTINGS_FILES = ("config.json", *_TOKENIZER_FILES, "special_tokens_map.json")
_POOLING_FILE = "1_Pooling/config.json"
_WEIGHTS_FILE = "onnx/model.onnx"

_PROBE_WORDS = 33_000
"""A text of this many words is longer than a model reads, so its token count shows the model's limit."""


class EmbeddedTexts(NamedTuple):
    """The embeddings of some texts, and how much of the texts the model read."""

    vectors: list[list[float]]
    token_count: int
    truncated_count: int
    """The number of texts that reached the model's limit, and so lost their end."""


class _LoadedModel(NamedTuple):
    """An embedding model that is in memory."""

    model: Any
    """fastembed's `TextEmbedding`."""
    max_tokens: int
    """The most tokens that the model reads of one text."""


_loaded_models: dict[str, _LoadedModel] = {}
_loading_locks: dict[str, threading.Lock] = {}

_models_from_before_fork: list[_LoadedModel] = []
"""Models that a forked process keeps but does not use. Freeing one would wait for threads that the fork lacks."""


def embed(name: str, texts: list[str], query: bool) -> EmbeddedTexts:
    """Embed texts. This blocks, and on first use it also downloads and loads the model.

    Args:
        name: The model's repository on the hub, or the name by which fastembed knows it.
        texts: The texts to embed.
        query: Whether the texts are search queries. Some models embed those differently from the texts searched.

    Raises:
        ConfigError: The model cannot be downloaded or loaded.
    """
    model, max_tokens = _get_model(name)
    # The tokenizer refuses half of a surrogate pair.
    texts = [text.encode(errors="replace").decode() for text in texts]
    arrays = model.query_embed(texts) if query else model.passage_embed(texts)
    vectors = [array.tolist() for array in arrays]
    token_counts = [model.token_count(text) for text in texts]
    return EmbeddedTexts(vectors, sum(token_counts), token_counts.count(max_tokens))


def _get_model(name: str) -> _LoadedModel:
    """Return a model, which is loaded only once however many threads ask for it."""
    with _loading_locks.setdefault(name, threading.Lock()):
        if name not in _loaded_models:
            _loaded_models[name] = _load_model(name)
        return _loaded_models[name]


def _load_model(name: str) -> _LoadedModel:
    """Download a model if that is needed, and load it."""
    fastembed = require("fastembed", _EXTRA)
    descriptions = {entry["model"].lower(): entry for entry in fastembed.TextEmbedding.list_supported_models()}
    description = descriptions.get(name.lower())
    if description and description["sources"]["hf"]:
        folder = _download(description["sources"]["hf"], description["model_file"], description["additional_files"])
    else:
        folder = _download(name, _WEIGHTS_FILE, [f"{_WEIGHTS_FILE}_data", _POOLING_FILE])
    try:
        if not description:
            _register_model(name, folder)
        model = fastembed.TextEmbedding(name, cache_dir=str(folder), specific_model_path=str(folder))
        return _LoadedModel(model, max_tokens=model.token_count("a " * _PROBE_WORDS))
    except Exception as error:  # The errors of ONNX Runtime and of the tokenizer have no common base class.
        raise ConfigError(f"local/{name} cannot be loaded from {folder}: {error}") from None


def _download(repo: str, weights_file: str, other_files: list[str]) -> Path:
    """Return the folder with a model's files. The hub is asked only if they are not on disk yet.

    fastembed's own download is not used. It waits 39 s before it reports a wrong name, and it keeps models in a
    temporary folder.
    """
    hub = require("huggingface_hub", _EXTRA)
    wanted_files = [*_SETTINGS_FILES, weights_file, *other_files]
    with contextlib.suppress(OSError, ValueError):
        folder = Path(hub.snapshot_download(repo, allow_patterns=wanted_files, local_files_only=True))
        if all((folder / file).exists() for file in (weights_file, *_TOKENIZER_FILES)):
            return folder
    with translate_hub_errors(repo):
        folder = Path(hub.snapshot_download(repo, allow_patterns=wanted_files))
    if not (folder / weights_file).exists():
        raise ConfigError(f"{repo} has no {weights_file}. Name an ONNX model, such as local/Xenova/all-MiniLM-L6-v2.")
    return folder


def _register_model(name: str, folder: Path) -> None:
    """Describe to fastembed a model that it does not know."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    pooling = PoolingType[_read_pooling_type(folder)]
    config = json.loads((folder / "config.json").read_bytes())
    TextEmbedding.add_custom_model(
        name,
        pooling=pooling,
        normalization=True,
        sources=ModelSource(hf=name),
        dim=config.get("hidden_size", 0),
        model_file=_WEIGHTS_FILE,
    )


def _read_pooling_type(folder: Path) -> str:
    """Read how a model makes one vector from those of a text's tokens, and return fastembed's name for that."""
    file = folder / _POOLING_FILE
    settings = json.loads(file.read_bytes()) if file.exists() else {}
    if settings.get("pooling_mode_cls_token"):
        return "CLS"
    if settings.get("pooling_mode_lasttoken"):
        return "LAST_TOKEN"
    return "MEAN"  # This is the default of Sentence Transformers.


def _reset_after_fork() -> None:
    """Make a forked process load its own models."""
    _models_from_before_fork.extend(_loaded_models.values())
    _loaded_models.clear()
    _loading_locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
