"""From a model's name to a GGUF file on this machine."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from segue.core.errors import ConfigError
from segue.core.extras import require
from segue.core.secret import redact

QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_K_XL", "Q5_K_M", "IQ4_XS", "Q4_0", "MXFP4", "Q6_K", "Q8_0", "F16", "BF16")
"""In order of preference."""

_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w.-]+)|/(?P<file>.+\.gguf))?", re.ASCII | re.I)
_SPLIT = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_COMPANION = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.I)


class Unavailable(ConfigError):
    """The hub refuses the model, or cannot be reached."""


def locate(name: str) -> Path:
    """The file that a name stands for. The hub is asked only the first time."""
    path = Path(os.path.expanduser(name)).absolute()  # Not resolved: the parts of a split model are found by name.
    gguf = name.lower().endswith(".gguf")
    if gguf and os.path.isfile(path):
        return path
    named = _NAME.fullmatch(name)
    if gguf and not (named and named["file"]):
        raise ConfigError(f"There is no file {path}. Check the path, or name a hub file: local/owner/repo/file.gguf.")
    if not named:
        raise ConfigError(f"local/{name} names no model. Use local/owner/repo, local/owner/repo:QUANT or a .gguf file.")

    from platformdirs import user_cache_path

    folder = user_cache_path("segue") / "models" / named["repo"].replace("/", "--")
    note = folder / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.path"
    try:
        if found := _noted(note):
            return found
        require("huggingface_hub", "local")
        folder.mkdir(parents=True, exist_ok=True)
        with require("filelock", "local").FileLock(folder / "lock"):
            found = _noted(note) or _fetch(named["repo"], named["quant"] or named["file"], folder)
            note.write_bytes(os.fsencode(found))
            return found
    except OSError as error:
        raise ConfigError(f"Cannot keep {name} in {folder}: {error}. Check the disk's space and rights.") from None


def choose(repo: str, files: list[str], wanted: str | None) -> str:
    """The file to load out of a repository's GGUF models. `wanted` is a quantisation or a file's name."""
    models = sorted({_parts(file)[0] for file in files}, key=lambda file: (len(file), file))
    if wanted in files:
        return _parts(wanted)[0]
    for quant in [wanted] if wanted else QUANTS:
        for model in models:
            if re.search(rf"(?<![a-z0-9]){re.escape(quant)}(?!\w)", model, re.I):
                return model
    if wanted:
        raise ConfigError(f"{repo} has no {wanted}. It has {', '.join(models)}.")
    return models[0]


def _parts(file: str) -> list[str]:
    split = _SPLIT.fullmatch(file)
    return [f"{split[1]}-{n:05}-of-{split[2]}.gguf" for n in range(1, int(split[2]) + 1)] if split else [file]


def _noted(note: Path) -> Path | None:
    file = os.fsdecode(note.read_bytes()) if note.exists() else ""
    return Path(file) if all(map(os.path.isfile, _parts(file))) else None


def _fetch(repo: str, wanted: str | None, folder: Path) -> Path:
    hub = require("huggingface_hub", "local")
    with asking_hub(repo):
        info = hub.model_info(repo, timeout=10)
    files = [sibling.rfilename for sibling in info.siblings or []]

    def download(names: list[str]) -> list[Path]:
        with asking_hub(repo):
            return [Path(hub.hf_hub_download(repo, name, revision=info.sha)) for name in names]

    if models := [file for file in files if file.lower().endswith(".gguf") and not _COMPANION.search(file)]:
        return download(_parts(choose(repo, models, wanted)))[0]

    weights = [file for file in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", file)]
    if wanted or not weights or not {"config.json", "tokenizer.json"} <= set(files):
        raise ConfigError(f"{repo} has no GGUF files. Name a repository that has, such as one that ends in -GGUF.")
    require("gguf", "local")
    from segue.local.convert import SETTINGS, check, convert

    source = download([file for file in SETTINGS if file in files])[0].parent
    check(repo, source)  # Before the weights, which may be many gigabytes.
    target = folder / f"{repo.partition('/')[2]}-Q8_0.gguf"
    convert(source, download(weights), target)
    return target


@contextlib.contextmanager
def asking_hub(repo: str) -> Iterator[None]:
    """Turn what goes wrong at the hub into `Unavailable`."""
    try:
        yield
    except Exception as error:  # The hub's client lets the errors of its several HTTP libraries through.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            cause = f"the hub refuses it ({status}). Check the name, and set HF_TOKEN if it is private or gated"
        else:
            detail = redact(str(error)).strip().partition("\n")[0].rstrip(".") or type(error).__name__
            cause = f"{detail}. Check the network, or set HF_ENDPOINT to a mirror"
        raise Unavailable(f"Cannot download {repo}: {cause}.") from None
