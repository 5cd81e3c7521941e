"""Turns plain data into settings, guided by the settings' type annotations.

msgspec alone is too strict for a file that people type, and its errors do not suggest a fix. An error from here gives
the path of the wrong key, such as `routes.smart.strategy`, and the nearest right one.

A "record" is a type with named fields: a struct or a `TypedDict`. `Annotated[Json, SomeRecord]` is a partial record.
Its keys are checked against the record's fields, but it stays a dict, so that it can later override other values.
"""

import functools
import re
import types
import typing
from typing import Annotated, Any, Literal

import msgspec

from segue.catalog.prices import Rates
from segue.config.variables import refuse_unset_variables
from segue.core.errors import ConfigError, suggest
from segue.core.secret import Secret

_BOOLEAN_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_setting(value: Any, annotation: Any, path: str) -> Any:
    """Convert a value to the type in an annotation, and accept the ways in which people usually write it.

    Args:
        value: Plain data, whose variables have been filled in.
        annotation: The type that the setting must have.
        path: Where the value is in the config, for errors. It is empty for the whole config.

    Raises:
        ConfigError: The value, or something in it, does not fit its type.
    """
    if annotation is Any:
        return value
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return parse_setting(value, _choose_union_member(value, arguments), path)
    if origin is Annotated and _is_record(arguments[1]):
        return parse_fields(value, arguments[1], path)
    if _is_record(annotation):
        return _parse_record(value, annotation, path)
    if origin is dict:
        key_type, item_type = arguments
        return {
            parse_setting(key, key_type, path): parse_setting(item, item_type, f"{path}.{key}")
            for key, item in _require_mapping(value, path).items()
        }
    if origin in (list, tuple):
        items = value if isinstance(value, list) else [value]  # A single item needs no brackets.
        return origin(parse_setting(item, arguments[0], f"{path}[{index}]") for index, item in enumerate(items))
    return _parse_scalar(value, annotation, path)


def parse_fields(value: Any, record_type: type, path: str) -> dict[str, Any]:
    """Parse the fields of a record that a mapping gives, and return them as a dict. An empty field is left out."""
    field_types = _get_field_types(record_type)
    fields = {}
    for key, item in _require_mapping(value, path).items():
        if key not in field_types:
            raise _make_unknown_key_error(key, field_types, path)
        if item is not None:
            fields[key] = parse_setting(item, field_types[key], _join_path(path, key))
    return fields


def _parse_record(value: Any, record_type: type, path: str) -> Any:
    """Parse a mapping into a whole record, which must have all of its required fields."""
    fields = parse_fields(value, record_type, path)
    if issubclass(record_type, Rates) and "output" not in fields:
        # The default is 0, so a forgotten rate would make the output look free.
        raise ConfigError(f"{path} needs `output` too, even where that is 0.")
    try:
        return record_type(**fields)
    except TypeError as error:
        raise ConfigError(f"{path}: {str(error).replace('argument', 'key').lower()}.") from None


def _parse_scalar(value: Any, annotation: Any, path: str) -> Any:
    """Parse a string, a secret, a number, a boolean or one of a few allowed words."""
    is_text_or_number = isinstance(value, str | int | float) and not isinstance(value, bool)
    if annotation is str and is_text_or_number:
        return str(value)
    if annotation is Secret and is_text_or_number:
        return Secret(str(value).strip())
    if annotation is Secret and value is False:
        return Secret("off")  # A YAML 1.1 reader turns `off` into False.

    # Only text can keep a variable until the setting is used.
    if isinstance(value, str):
        refuse_unset_variables(value, path)
    if typing.get_origin(annotation) is Literal:
        return _parse_choice(value, typing.get_args(annotation), path)
    if annotation is bool and isinstance(value, str):
        value = _BOOLEAN_WORDS.get(value.lower(), value)
    try:
        return msgspec.convert(value, str if annotation is Secret else annotation, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {str(error).lower()}.") from None


def _parse_choice(value: Any, choices: tuple[Any, ...], path: str) -> Any:
    """Return the value if it is one of the choices."""
    if value is False:
        value = "off"  # A YAML 1.1 reader turns `off` into False.
    if value not in choices:
        raise ConfigError(f"{path}: {value!r} is not allowed.{suggest(value, choices)}")
    return value


def _choose_union_member(value: Any, members: tuple[Any, ...]) -> Any:
    """Choose the member of a union that is written like the value: as a mapping, a list or a scalar.

    If there is none, the first member is chosen, and parsing the value as that gives the error.
    """
    container = type(value) if isinstance(value, dict | list) else None
    for member in members:
        if _get_container_type(member) is container:
            return member
    return members[0]


def _get_container_type(annotation: Any) -> type | None:
    """Return `dict` or `list` if values of this type are written as one, or None for a scalar."""
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        return _get_container_type(annotation.__origin__)
    if origin is dict or _is_record(annotation):
        return dict
    if origin in (list, tuple):
        return list
    return None


def _is_record(annotation: Any) -> bool:
    is_struct = isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)
    return is_struct or typing.is_typeddict(annotation)


@functools.cache
def _get_field_types(record_type: type) -> dict[str, Any]:
    return typing.get_type_hints(record_type, include_extras=True)


def _require_mapping(value: Any, path: str) -> dict[str, Any]:
    """Return the value if it is a mapping. A section with nothing under it counts as an empty one."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ConfigError(f"{path or 'The config'} must be a mapping of `key: value`, not a {type(value).__name__}.")
    return value


def _make_unknown_key_error(key: str, field_types: dict[str, Any], path: str) -> ConfigError:
    """Make the error for a key that a record does not have."""
    # If the colon has no space after it, or is a full-width one, YAML reads the value as part of the key. That value
    # may be a secret, so the error shows only what comes before the colon.
    name, *after_colon = re.split("[:：]", key, maxsplit=1)
    hint = " Put an ASCII colon and a space after it." if after_colon else suggest(name, field_types)
    return ConfigError(f"{_join_path(path, name)}: unknown key.{hint}")


def _join_path(path: str, key: str) -> str:
    return f"{path}.{key}".lstrip(".")
