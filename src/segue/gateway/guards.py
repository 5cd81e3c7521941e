"""What a request may not choose: a model that is not served, an address, a file, a download or a price tier."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from typing import Any

from segue.core.errors import suggest
from segue.core.json import Json
from segue.core.messages import Media, Message, ToolResult
from segue.gateway.formats.parsing import ParsedRequest
from segue.gateway.formats.writing import HttpError
from segue.gateway.keys import Key
from segue.routing.router import Router

_MODEL = re.compile(r"(?!.*\.\.)[\w.:@+/-]{1,300}")
"""Above all, no `${VARIABLE}`, and nothing that leaves the provider's path."""
_GUARDED = {
    "another model": "model models route fallbacks provider preset prompt lorapath chattemplate",
    "a price tier": "servicetier speed inferencegeo performanceconfig",
    "a remote server": "mcpservers serverurl connectorid plugins datasources externalapi kvtransferparams "
    "apibase baseurl apikey proxy headers extraheaders",
}
_CHOOSES = {name: what for what, names in _GUARDED.items() for name in names.split()}
_IN_MESSAGES = {name: _CHOOSES[name] for name in ("serverurl", "connectorid")}
_USUAL = ("auto", "default", "standard", "standard_only")
_DATA = {"input", "args", "arguments", "response", "parameters", "inputschema", "schema", "metadata", "labels"}
"""Fields that hold the caller's own values, which no provider acts on."""
_ADDRESSES = {"url", "fileuri", "fileurl", "imageurl", "videourl", "audiourl", "uri"}
_PATH = 4096
"""What is longer and has no scheme is no path, but the base64 that some providers take in place of a URL."""
_SCHEME = re.compile(r"\s*([a-zA-Z][\w+.-]*):")


def served(router: Router, key: Key) -> list[str]:
    """The routes, and the listed models of configured providers, that a key may ask for."""
    models = [f"{name}/{id}" for name in router.config.providers for id in router.providers.models(name)]
    return [name for name in (*router.config.routes, *filter(lambda m: _offered(router, m), models)) if _may(key, name)]


def model_for(router: Router, key: Key, asked: str) -> str:
    """The route or `provider/model` for a name. A bare id stands for the one configured provider that lists it."""
    name = asked
    if not (asked in router.config.routes or _offered(router, asked)):
        listing = [f"{p}/{asked}" for p in router.config.providers if asked in router.providers.models(p)]
        if len(listing) != 1 or not _offered(router, name := listing[0]):
            hint = suggest(asked[:100], served(router, key))
            raise HttpError(404, "model", f"The gateway serves no model or route {asked[:100]!r}.{hint}")
    if not _may(key, name):
        raise HttpError(403, "route", f"The key {key.name} may not use {name}. It may use: {', '.join(key.routes)}.")
    return name


def _offered(router: Router, name: str) -> bool:
    provider, _, id = name.partition("/")
    if not (id and provider in router.config.providers and _MODEL.fullmatch(id)):
        return False
    entry = router.providers.get(provider)
    return not (entry.embedded or entry.downloads) or id in router.config.providers[provider].get("models", ())


def _may(key: Key, name: str) -> bool:
    return not key.routes or any(fnmatch.fnmatchcase(name, pattern) for pattern in key.routes)


def check(accepted: ParsedRequest, allowed: Sequence[str]) -> None:
    """Refuse what only the operator may choose, unless `gateway.allow` names it."""
    found = [choice for message in accepted.messages for choice in _in_message(message)]
    originals = [original for original in accepted.originals if isinstance(original.value, Message)]
    found += _choices([original.wire for original in originals if original.unknown_names], _IN_MESSAGES)
    _refuse(found, allowed)
    check_fields(accepted.passed.fields, allowed)
    for tool in accepted.passed.provider_tools:
        check_fields(tool, allowed)


def check_fields(fields: Json, allowed: Sequence[str]) -> None:
    if fields:
        _refuse(list(_choices(fields, _CHOOSES)), allowed)


def _refuse(choices: list[tuple[str, str]], allowed: Sequence[str]) -> None:
    for name, what in choices:
        if _plain(name) not in map(_plain, allowed):
            raise HttpError(403, "field", f"`{name}` chooses {what}. The operator can name it in gateway.allow.")


def _plain(name: str) -> str:
    # Gemini takes two spellings of a name, and servers in Go take any case.
    return name.casefold().replace("_", "")


def _in_message(message: Message) -> list[tuple[str, str]]:
    raw: list[Any] = []
    for part in message.parts:
        for inner in part.parts if isinstance(part, ToolResult) else (part,):
            if inner.native or isinstance(inner, Media):
                raw += [inner.native, {"url": getattr(inner, "url", "")}]
    return list(_choices(raw, _IN_MESSAGES)) if raw else []


def _choices(value: Any, guarded: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each guarded name at any depth, with what it chooses. A provider on the operator's network would open any URL."""
    if isinstance(value, list):
        for item in value:
            yield from _choices(item, guarded) if item else ()
    elif isinstance(value, dict):
        for name, inner in value.items():
            if (plain := _plain(name)) in guarded and inner and inner not in _USUAL:
                yield name, guarded[plain]
            elif plain in _ADDRESSES and isinstance(inner, str):
                scheme = found[1].lower() if (found := _SCHEME.match(inner)) else "file"
                if inner and scheme not in ("http", "https", "data") and (found or len(inner) < _PATH):
                    yield f"{scheme[:20]}:", "a file or a bucket that the provider can read"
            elif plain not in _DATA:
                yield from _choices(inner, guarded)
