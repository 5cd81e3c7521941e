"""Describing a Python function to a model, from its annotations and its docstring."""

import functools
import inspect
import re
import typing
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from segue.core.errors import InputError
from segue.core.json import dumps
from segue.core.schemas import schema_of

_DOCSTRING_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns?|Raises|Yields)(?::|\n-+)$|:(?:param|returns?|raises))", re.M
)
"""The start of a section of a docstring, in Google's, NumPy's or Sphinx's style."""


class FunctionDescription(msgspec.Struct, frozen=True):
    """What a model is told about a function. It does not refer to the function itself."""

    name: str
    summary: str
    """The docstring, up to its first section."""
    schema_json: bytes
    """The JSON Schema of the parameters. It is kept encoded, so that no user of the description can change it."""
    signature: type
    """A struct with one field for each parameter."""


_DescriptionCache = WeakKeyDictionary[Callable[..., Any], FunctionDescription]

# To describe a function takes far longer than to build a request. Each entry lasts only as long as its function.
_function_descriptions = _DescriptionCache()
_method_descriptions = _DescriptionCache()
"""Bound methods, by their underlying function: Python makes a new method object on each access."""


def describe_function(function: Callable[..., Any]) -> FunctionDescription:
    """Describe a function, a method, a partial, a class or any other callable.

    Raises:
        InputError: Its parameters cannot be read, or cannot be described as JSON.
    """
    cache = _function_descriptions
    key = function
    if inspect.ismethod(function):
        cache = _method_descriptions
        key = function.__func__
    try:
        description = cache.get(key)
    except TypeError:  # It has no hash or no weak reference, as with a dataclass that has `__call__`.
        return _build_description(function)
    if description is None:
        description = _build_description(function)
        cache[key] = description
    return description


def _build_description(function: Callable[..., Any]) -> FunctionDescription:
    definition = function.func if isinstance(function, functools.partial) else function
    name = getattr(definition, "__name__", type(definition).__name__)
    signature = _build_signature(function, definition, name)
    schema = schema_of(signature)
    schema.pop("title", None)

    docstring = inspect.getdoc(definition) or ""
    summary = _DOCSTRING_SECTION.split(docstring, maxsplit=1)[0]
    for parameter, parameter_schema in schema["properties"].items():
        text = _find_parameter_text(parameter, docstring, len(summary))
        if text is not None:
            parameter_schema.setdefault("description", text)
    return FunctionDescription(name, summary.strip(), dumps(schema), signature)


def _build_signature(function: Callable[..., Any], definition: Callable[..., Any], name: str) -> type:
    """Build a struct of the parameters that a model fills in. `definition` is the function inside a partial."""
    has_own_annotations = inspect.isroutine(definition) or inspect.isclass(definition)
    annotated = definition if has_own_annotations else type(definition).__call__
    try:
        hints = typing.get_type_hints(annotated, include_extras=True)
        parameters = inspect.signature(function).parameters
    except (NameError, ValueError) as problem:
        raise InputError(f"The annotations of the tool {name} cannot be read: {problem}.") from None

    fixed_by_partial = getattr(function, "keywords", ())
    fields: list[tuple[str, Any] | tuple[str, Any, Any]] = []
    for parameter in parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(
                f"The tool {name} has a positional-only parameter, {parameter.name}; a model passes names."
            )
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or parameter.name in fixed_by_partial:
            continue
        hint = hints.get(parameter.name, Any)
        if parameter.default is parameter.empty:
            fields.append((parameter.name, hint))
        else:
            # The function supplies its own default, so the struct only needs to know that there is one.
            fields.append((parameter.name, hint, msgspec.UNSET))
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


def _find_parameter_text(parameter: str, docstring: str, summary_length: int) -> str | None:
    """Find what a docstring says about a parameter, as one line."""
    google_or_sphinx = rf"^( +|(?=:))(?::param (?:\S+ )?)?{parameter}(?: \(.*?\))?: +(?P<text>.+(?:\n\1 +.+)*)"
    numpy = rf"^{parameter} : .*(?P<text>(?:\n +.+)+)"
    sections = docstring[summary_length:]
    match = re.search(google_or_sphinx, sections, re.M) or re.search(numpy, docstring, re.M)
    return " ".join(match["text"].split()) if match else None
