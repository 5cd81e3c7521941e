"""Tools: what a model may call."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from typing import Any, overload

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json, dumps
from segue.core.schemas import convert, schema_of


class Tool(msgspec.Struct, frozen=True):
    """A name, a description and a JSON Schema of the arguments. Sessions run it if it has a `function`."""

    name: str
    description: str = ""
    parameters: Json = {}
    function: Callable[..., Any] | None = None
    sequential: bool = False
    """It runs alone, in the order in which the model asked."""
    timeout: float | None = None
    """Seconds, in place of the session's `tool_timeout`."""
    signature: type | None = None
    """A struct of the function's parameters. Without one, arguments are checked against `parameters`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.function is None:
            raise InputError(f"The tool {self.name} has no function.")
        return self.function(*args, **kwargs)

    def validate(self, arguments: Json) -> Json:
        """The arguments as the function takes them. A `ValueError` says what is wrong with them."""
        arguments = msgspec.to_builtins(arguments)  # A copy, or a function that changes them would change the history.
        if self.signature is None:
            return dict(convert(arguments, self.parameters))
        typed = convert(arguments, self.signature)
        return {name: getattr(typed, name) for name in arguments}


ToolLike = Tool | Callable[..., Any] | Mapping[str, Any]


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, sequential: bool = False, timeout: float | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Make a tool of a typed function. A plain function works as a tool too; this decorator adds settings."""

    def decorate(function: Callable[..., Any]) -> Tool:
        given = {name: value for name, value in settings.items() if value is not None}
        return msgspec.structs.replace(as_tool(function), **given)

    return decorate(function) if function else decorate


def as_tool(given: ToolLike) -> Tool:
    """A `Tool` from a typed function or an OpenAI-style dict."""
    if isinstance(given, Tool):
        return given
    if type(given) is dict or isinstance(given, Mapping):
        try:
            return _from_json(dumps(given if type(given) is dict else dict(given)))
        except (TypeError, RecursionError) as problem:
            raise InputError(f"A tool given as a dict must be JSON: {problem}.") from None
    if not callable(given):
        raise InputError(f"A tool is a function, a segue.Tool or a dict, not a {type(given).__name__}.")
    try:
        hash(given)
    except TypeError:  # As with a dataclass that has `__call__`.
        return _from_function.__wrapped__(given)
    return _from_function(given)


def _from_json(data: bytes) -> Tool:
    spec = (given := msgspec.json.decode(data)).get("function", given)
    if not isinstance(spec, dict) or not isinstance(spec.get("name"), str):
        raise InputError("A tool given as a dict needs a name. A provider's own tools go in `extra`.")
    description, schema = spec.get("description") or "", spec.get("parameters") or spec.get("input_schema") or {}
    if not (isinstance(description, str) and isinstance(schema, dict)):
        raise InputError(
            f"The tool {spec['name']} needs text for its description, and a JSON Schema for its parameters."
        )
    return Tool(spec["name"], description, schema)


_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns?|Raises|Yields)(?::|\n-+)$|:(?:param|returns?|raises))", re.M
)


@functools.lru_cache(maxsize=1024)
def _from_function(function: Callable[..., Any]) -> Tool:
    source = function.func if isinstance(function, functools.partial) else function
    name = getattr(source, "__name__", type(source).__name__)
    try:
        annotated = source if inspect.isroutine(source) or inspect.isclass(source) else type(source).__call__
        hints, parameters = (
            typing.get_type_hints(annotated, include_extras=True),
            inspect.signature(function).parameters,
        )
    except (NameError, ValueError) as problem:
        raise InputError(f"The annotations of the tool {name} cannot be read: {problem}.") from None
    fields: list[Any] = []
    for parameter in parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(
                f"The tool {name} has a positional-only parameter, {parameter.name}; a model passes names."
            )
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if not variadic and parameter.name not in getattr(function, "keywords", ()):
            # The function supplies its own defaults, so the struct only needs to know that there is one.
            default = () if parameter.default is parameter.empty else (msgspec.UNSET,)
            fields.append((parameter.name, hints.get(parameter.name, Any), *default))
    signature = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
    schema = schema_of(signature)
    schema.pop("title", None)
    summary, *_ = _SECTION.split(doc := inspect.getdoc(source) or "", maxsplit=1)
    for field, described in schema["properties"].items():
        # Google's and Sphinx's styles, then NumPy's.
        inline = rf"^( +|(?=:))(?::param (?:\S+ )?)?{field}(?: \(.*?\))?: +(.+(?:\n\1 +.+)*)"
        found = re.search(inline, doc[len(summary) :], re.M) or re.search(rf"^(){field} : .*((?:\n +.+)+)", doc, re.M)
        if found:
            described.setdefault("description", " ".join(found[2].split()))
    return Tool(name, summary.strip(), schema, function, signature=signature)
