"""Finds the GGUF file that a model's name stands for, and downloads it from the Hugging Face hub if that is needed."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.core.secret import redact

_EXTRA = "local"
"""The extra of Segue that installs the hub's client and the GGUF tools."""

_QUANTIZATIONS = ("Q4_K_M", "Q4_K_S", "Q4_K_XL", "Q5_K_M", "IQ4_XS", "Q4_0", "MXFP4", "Q6_K", "Q8_0", "F16", "BF16")
"""The quantisations to look for when a name does not choose one, in order of preference."""

_HUB_NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quantization>[\w.-]+)|/(?P<file>.+\.gguf))?", re.ASCII | re.IGNORECASE
)
"""`owner/repo`, `owner/repo:QUANT` or `owner/repo/file.gguf`."""

_SPLIT_FILE = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})\.gguf")
"""One part of a model that is split over several files."""

_COMPANION_FILE = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.IGNORECASE)
"""A GGUF file that is published beside a model, but is not a model itself."""

_SAFETENSORS_FILE = r"model(-\d+-of-\d+)?\.safetensors"

_REFUSAL_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_LISTING_TIMEOUT_SECONDS = 10
_DIGEST_CHARACTERS = 16


class Unavailable(ConfigError):
    """The hub refuses to give the model, or cannot be reached."""


def locate(name: str) -> Path:
    """Return the GGUF file that a name stands for. The hub is asked only the first time.

    Args:
        name: `owner/repo`, `owner/repo:QUANT`, `owner/repo/file.gguf`, or the path of a GGUF file.

    Raises:
        Unavailable: The hub refuses the model, or cannot be reached.
        ConfigError: The name is wrong, or the model cannot be converted or stored.
    """
    # Symbolic links are not resolved, because the other parts of a split model are found by this file's name.
    path = Path(os.path.expanduser(name)).absolute()
    names_a_file = name.lower().endswith(".gguf")
    if names_a_file and os.path.isfile(path):
        return path
    hub_name = _HUB_NAME.fullmatch(name)
    if names_a_file and not (hub_name and hub_name["file"]):
        raise ConfigError(f"There is no file {path}. Check the path, or name a hub file: local/owner/repo/file.gguf.")
    if not hub_name:
        raise ConfigError(f"local/{name} names no model. Use local/owner/repo, local/owner/repo:QUANT or a .gguf file.")
    return _locate_hub_model(name, hub_name["repo"], hub_name["quantization"] or hub_name["file"])


def choose_file(repo: str, files: list[str], wanted: str | None) -> str:
    """Choose the file to load from a repository's GGUF models. For a split model, that is its first part.

    Args:
        repo: The repository's name, for the error.
        files: The names of its GGUF models.
        wanted: A quantisation or a file's name, if the user chose one.

    Raises:
        ConfigError: The repository does not have what is wanted.
    """
    if wanted in files:
        return _list_parts(wanted)[0]
    first_parts = {_list_parts(file)[0] for file in files}
    models = sorted(first_parts, key=lambda file: (len(file), file))  # The plainest name comes first.
    quantizations = (wanted,) if wanted else _QUANTIZATIONS
    for quantization in quantizations:
        # It must be a whole word, so that F16 does not match BF16, nor Q2_K match Q2_K_L.
        pattern = rf"(?<![a-z0-9]){re.escape(quantization)}(?!\w)"
        for model in models:
            if re.search(pattern, model, re.IGNORECASE):
                return model
    if wanted:
        raise ConfigError(f"{repo} has no {wanted}. It has {', '.join(models)}.")
    return models[0]


@contextlib.contextmanager
def translate_hub_errors(repo: str) -> Iterator[None]:
    """Turn any exception from the hub's client into `Unavailable`, with advice."""
    try:
        yield
    except Exception as error:  # The client uses several HTTP libraries, and lets their errors through.
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None)
        if status in _REFUSAL_STATUSES:
            cause = f"the hub refuses it ({status}). Check the name, and set HF_TOKEN if it is private or gated"
        else:
            first_line, _, _ = redact(str(error)).strip().partition("\n")
            detail = first_line.rstrip(".") or type(error).__name__
            cause = f"{detail}. Check the network, or set HF_ENDPOINT to a mirror"
        raise Unavailable(f"Cannot download {repo}: {cause}.") from None


def _locate_hub_model(name: str, repo: str, wanted: str | None) -> Path:
    """Return the file of a model from the hub, and download it if it is not on disk.

    For each name, a small pointer file in Segue's cache folder holds the path of the model's file.
    """
    from platformdirs import user_cache_path

    folder = user_cache_path("segue") / "models" / repo.replace("/", "--")
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:_DIGEST_CHARACTERS]
    pointer = folder / f"{digest}.path"
    try:
        if model_file := _follow_pointer(pointer):
            return model_file
        require("huggingface_hub", _EXTRA)
        folder.mkdir(parents=True, exist_ok=True)
        with require("filelock", _EXTRA).FileLock(folder / "lock"):
            model_file = _follow_pointer(pointer)  # Another process may have fetched it while this one waited.
            if model_file is None:
                model_file = _fetch_model(repo, wanted, folder)
            pointer.write_bytes(os.fsencode(model_file))
            return model_file
    except OSError as error:
        raise ConfigError(f"Cannot keep {name} in {folder}: {error}. Check the disk's space and rights.") from None


def _follow_pointer(pointer: Path) -> Path | None:
    """Return the model file that a pointer file names, or None if the pointer or any part of the model is missing."""
    if not pointer.exists():
        return None
    file = os.fsdecode(pointer.read_bytes())
    is_complete = all(os.path.isfile(part) for part in _list_parts(file))
    return Path(file) if is_complete else None


def _list_parts(file: str) -> list[str]:
    """List, in order, all the files of the model that a file belongs to. Most models are one file."""
    split = _SPLIT_FILE.fullmatch(file)
    if not split:
        return [file]
    numbers = range(1, int(split["count"]) + 1)
    return [f"{split['stem']}-{number:05}-of-{split['count']}.gguf" for number in numbers]


class _Repository:
    """A repository on the hub, at the revision that was the newest when its files were listed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._hub = require("huggingface_hub", _EXTRA)
        with translate_hub_errors(name):
            info = self._hub.model_info(name, timeout=_LISTING_TIMEOUT_SECONDS)
        self._revision = info.sha
        self.files: list[str] = [sibling.rfilename for sibling in info.siblings or []]

    def download(self, files: list[str]) -> list[Path]:
        """Download files into the cache of the hub's client, and return their paths."""
        with translate_hub_errors(self.name):
            return [Path(self._hub.hf_hub_download(self.name, file, revision=self._revision)) for file in files]


def _fetch_model(repo: str, wanted: str | None, folder: Path) -> Path:
    """Download a repository's GGUF model. If it has none, convert its safetensors to a GGUF file in `folder`."""
    repository = _Repository(repo)
    files = repository.files
    gguf_models = [file for file in files if file.lower().endswith(".gguf") and not _COMPANION_FILE.search(file)]
    if gguf_models:
        parts = _list_parts(choose_file(repo, gguf_models, wanted))
        return repository.download(parts)[0]

    weights = [file for file in files if re.fullmatch(_SAFETENSORS_FILE, file)]
    has_settings = "config.json" in files and "tokenizer.json" in files
    if wanted or not weights or not has_settings:
        raise ConfigError(f"{repo} has no GGUF files. Name a repository that has, such as one that ends in -GGUF.")
    return _download_and_convert(repository, weights, folder)


def _download_and_convert(repository: _Repository, weights: list[str], folder: Path) -> Path:
    """Download a model in safetensors, and return the GGUF file that is made from it."""
    require("gguf", _EXTRA)
    from segue.local.convert import SETTINGS_FILES, check_convertible, convert

    settings_paths = repository.download([file for file in SETTINGS_FILES if file in repository.files])
    source = settings_paths[0].parent
    check_convertible(repository.name, source)  # This comes before the weights, which may be many gigabytes.
    _, _, model_name = repository.name.partition("/")
    target = folder / f"{model_name}-Q8_0.gguf"
    convert(source, repository.download(weights), target)
    return target
