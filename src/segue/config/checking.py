"""Plain data to settings, with errors that give the path of the wrong key and the nearest right one."""

import functools
import os
import re
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from segue.catalog.facts import Rates
from segue.core.errors import ConfigError, suggest
from segue.core.secret import Secret

VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_MAX_VALUES = 200_000
"""More than any real config holds; YAML's aliases can make a small file stand for billions."""
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def expand(text: str) -> str:
    """Fill in `${VAR}` and `${VAR:-default}`. An unset variable stays as it is, to fail where it is used."""
    return VARIABLE.sub(lambda found: os.environ.get(found[1]) or (found[0] if found[2] is None else found[2]), text)


def expanded(data: Any) -> Any:
    """`data` with the variables in all of its strings filled in."""
    count = 0

    def walk(value: Any) -> Any:
        nonlocal count
        if (count := count + 1) > _MAX_VALUES:
            raise ConfigError(f"The config holds more than {_MAX_VALUES:,} values.")
        if isinstance(value, Mapping):
            return {str(key): walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item) for item in value]
        return expand(os.fspath(value)) if isinstance(value, str | os.PathLike) else value

    return walk(data)


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


def _is_record(kind: Any) -> bool:
    return typing.is_typeddict(kind) or (isinstance(kind, type) and issubclass(kind, msgspec.Struct))


def _shape(kind: Any) -> type | None:
    origin = typing.get_origin(kind)
    if origin is Annotated:
        return _shape(kind.__origin__)
    return dict if origin is dict or _is_record(kind) else list if origin in (list, tuple) else None


def check(value: Any, kind: Any, path: str) -> Any:
    """`value` as `kind`, read as leniently as people type it."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin in (types.UnionType, typing.Union):
        shape = type(value) if isinstance(value, dict | list) else None
        return check(value, next((a for a in arguments if _shape(a) is shape), arguments[0]), path)
    if origin is Annotated and _is_record(arguments[1]):
        return _record(value, arguments[1], path)
    if _is_record(kind):
        return _whole(_record(value, kind, path), kind, path)
    if origin is dict:
        return {
            check(key, arguments[0], path): check(item, arguments[1], f"{path}.{key}")
            for key, item in _mapping(value, path).items()
        }
    if origin in (list, tuple):
        items = value if isinstance(value, list) else [value]
        return origin(check(item, arguments[0], f"{path}[{n}]") for n, item in enumerate(items))
    return _scalar(value, kind, path)


def _mapping(value: Any, path: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ConfigError(f"{path or 'The config'} must be a mapping of `key: value`, not a {type(value).__name__}.")
    return value or {}


def _record(value: Any, kind: type, path: str) -> dict[str, Any]:
    fields, record = _fields(kind), {}
    for key, item in _mapping(value, path).items():
        at = f"{path}.{key}".lstrip(".")
        if key not in fields:
            # With no space after its colon, or a full-width one, a value becomes part of its key, and may be a secret.
            name, *rest = re.split("[:：]", key, maxsplit=1)
            hint = " Put an ASCII colon and a space after it." if rest else suggest(name, fields)
            raise ConfigError(f"{f'{path}.{name}'.lstrip('.')}: unknown key.{hint}")
        if item is not None:
            record[key] = check(item, fields[key], at)
    return record


def _whole(record: dict[str, Any], kind: type, path: str) -> Any:
    if issubclass(kind, Rates) and "output" not in record:  # Left out, it would pass for free.
        raise ConfigError(f"{path} needs `output` too, even where that is 0.")
    try:
        return kind(**record)
    except TypeError as problem:
        raise ConfigError(f"{path}: {str(problem).replace('argument', 'key').lower()}.") from None


def _scalar(value: Any, kind: Any, path: str) -> Any:
    if kind in (str, Secret) and isinstance(value, str | int | float) and not isinstance(value, bool):
        return Secret(str(value).strip()) if kind is Secret else str(value)
    if kind is Secret and value is False:
        return Secret("off")  # YAML 1.1 readers make False of `off`.
    if isinstance(value, str) and (unset := VARIABLE.search(value)):
        raise ConfigError(f"{path} needs the variable {unset[1]}, which is not set.")
    if typing.get_origin(kind) is Literal:
        value = "off" if value is False else value
        if value not in typing.get_args(kind):
            raise ConfigError(f"{path}: {value!r} is not allowed.{suggest(value, typing.get_args(kind))}")
        return value
    if kind is bool and isinstance(value, str):
        value = _WORDS.get(value.lower(), value)
    try:
        return msgspec.convert(value, str if kind is Secret else kind, strict=False)
    except msgspec.ValidationError as problem:
        raise ConfigError(f"{path}: {str(problem).lower()}.") from None
