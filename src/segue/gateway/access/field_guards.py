"""Refusing request fields that choose what only the operator may choose.

Fields that Segue does not know are passed on to the provider. Some of them would let a caller pick another model, a
higher price tier, a remote server, or a file on the provider's machine. The operator permits each in `gateway.allow`.
"""

import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from segue.core.json import Json
from segue.core.messages import Media, Message, Part, Text, ToolResult
from segue.gateway.errors import HttpError
from segue.gateway.formats.parsed_request import ParsedRequest

# All names in these tables are written as `_normalize_name` returns them.
_NAMES_BY_CHOICE = {
    "another model": "model models route fallbacks provider preset prompt lorapath chattemplate",
    "a price tier": "servicetier speed inferencegeo performanceconfig",
    "a remote server": "mcpservers serverurl connectorid plugins datasources externalapi kvtransferparams "
    "apibase baseurl apikey proxy headers extraheaders",
}
_GUARDED_IN_BODY = {name: choice for choice, names in _NAMES_BY_CHOICE.items() for name in names.split()}
_GUARDED_IN_MESSAGES = {name: _GUARDED_IN_BODY[name] for name in ("serverurl", "connectorid")}
_DEFAULT_VALUES = ("auto", "default", "standard", "standard_only")
"""A guarded field with one of these values chooses nothing."""
_DATA_FIELDS = frozenset("input args arguments response parameters inputschema schema metadata labels".split())
"""Fields that hold the caller's own values, on which no provider acts."""
_ADDRESS_FIELDS = frozenset("url fileuri fileurl imageurl videourl audiourl uri".split())

_COMMON_TEXT_FIELDS = frozenset("id type text data phase signature thoughtSignature encrypted_content".split())
"""Fields that many parts have, and that are in none of those tables. Skipping them only saves time."""

_PUBLIC_SCHEMES = ("http", "https", "data")
_SCHEME = re.compile(r"[a-zA-Z][\w+.-]*")
_MAX_SCHEME_SHOWN = 20
_MAX_PATH_LENGTH = 4096
"""A longer address without a scheme is not a path. It is the base64 that some providers take in place of a URL."""


def check_request(request: ParsedRequest, allowed: Sequence[str]) -> None:
    """Check the messages, the unknown fields and the provider's tools of a request.

    Raises:
        HttpError: A field chooses something, and `allowed` does not name it.
    """
    for message in request.messages:
        for part in message.parts:
            if type(part) is not Text or part.native:
                _check_part(part, allowed)
    for original in request.passthrough.originals:
        if original.unknown_names and isinstance(original.value, Message):
            _check_value([original.wire, original.other_fields], _GUARDED_IN_MESSAGES, allowed)
    check_fields(request.passthrough.fields, allowed)
    for tool in request.passthrough.provider_tools:
        check_fields(tool, allowed)


def check_fields(fields: Json, allowed: Sequence[str]) -> None:
    """Check fields of a body that are passed on to the provider. This raises as `check_request` does."""
    if fields:
        _check_value(fields, _GUARDED_IN_BODY, allowed)


def _check_part(part: Part, allowed: Sequence[str]) -> None:
    if isinstance(part, ToolResult):
        if not isinstance(part.content, str):
            for inner_part in part.content:
                _check_part(inner_part, allowed)
        return
    if part.native:
        _check_value(part.native, _GUARDED_IN_MESSAGES, allowed)
    if isinstance(part, Media):
        _check_address(part.url, allowed)


def _check_value(value: Any, guarded: Mapping[str, str], allowed: Sequence[str]) -> None:
    """Check the fields of a JSON value at every depth. `guarded` says what each guarded name chooses."""
    if type(value) is list:
        for item in value:
            if item:
                _check_value(item, guarded, allowed)
    elif type(value) is dict:
        for name, inner in value.items():
            if not inner or (name in _COMMON_TEXT_FIELDS and type(inner) is str):
                continue
            normal_name = _normalize_name(name)
            if normal_name in guarded and inner not in _DEFAULT_VALUES:
                _require_allowed(name, guarded[normal_name], allowed)
            elif type(inner) is str:
                if normal_name in _ADDRESS_FIELDS:
                    _check_address(inner, allowed)
            elif normal_name not in _DATA_FIELDS:
                _check_value(inner, guarded, allowed)


def _check_address(address: str, allowed: Sequence[str]) -> None:
    """Check the scheme of a URL. A provider on the operator's network would open any file or bucket that it names."""
    colon = address.find(":")
    before_colon = address[:colon].lstrip()[:_MAX_PATH_LENGTH] if colon >= 0 else ""
    if _SCHEME.fullmatch(before_colon):
        scheme = before_colon.lower()
    elif 0 < len(address) < _MAX_PATH_LENGTH:
        scheme = "file"
    else:
        return
    if scheme not in _PUBLIC_SCHEMES:
        _require_allowed(f"{scheme[:_MAX_SCHEME_SHOWN]}:", "a file or a bucket that the provider can read", allowed)


def _require_allowed(name: str, choice: str, allowed: Sequence[str]) -> None:
    if _normalize_name(name) not in map(_normalize_name, allowed):
        message = f"`{name}` chooses {choice}. The operator can name it in gateway.allow."
        raise HttpError(HTTPStatus.FORBIDDEN, "field", message)


def _normalize_name(name: str) -> str:
    # Gemini accepts a name in camel case and in snake case, and servers written in Go accept any case.
    return name.casefold().replace("_", "")
