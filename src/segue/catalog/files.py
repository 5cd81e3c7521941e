"""The data files: hand-written `providers/` and `formats/`, and generated `models/`."""

import functools
import re
import tomllib
from pathlib import Path

import msgspec

from segue.core.json import Json

_HOME = Path(__file__).parent


@functools.cache
def provider_names() -> tuple[str, ...]:
    """The built-in providers."""
    return tuple(sorted(path.stem for path in (_HOME / "providers").glob("*.toml")))


@functools.cache
def provider(name: str) -> Json:
    """The fields of a built-in provider's `Entry`."""
    return tomllib.loads((_HOME / "providers" / f"{name}.toml").read_text("utf-8"))


@functools.cache
def dialect(api: str) -> Json:
    """The `defaults` and `families` that hold for every provider that speaks a format."""
    path = _HOME / "formats" / f"{api}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}


def dialect_of(api: str, model: str) -> tuple[Json, list[Json]]:
    """A format's defaults for a model, and the facts of each of its families there.

    A format may `borrow` another's for the models whose ids have a `prefix`, which are then known by the rest.
    """
    own, defaults, families = dialect(api), Json(), list[Json]()
    if (borrow := own.get("borrow")) and (prefix := re.match(borrow["prefix"], model)):
        defaults, families = dialect_of(borrow["api"], model[prefix.end() :])
    families += [family["facts"] for family in own.get("families", ()) if re.match(family["match"], model)]
    return own.get("defaults", {}) | defaults, families


@functools.cache
def models(name: str) -> dict[str, msgspec.Raw]:
    """A built-in provider's listed models, each with its facts as JSON."""
    path = _HOME / "models" / f"{name}.json"
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw]) if path.exists() else {}
