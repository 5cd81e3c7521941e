"""Tools: what a model may call, and the forms in which callers give them."""

from collections.abc import Callable, Mapping
from typing import Any, overload

import msgspec

from segue.core.errors import InputError
from segue.core.json import Json, dumps
from segue.core.schemas import convert
from segue.core.signatures import describe_function


class Tool(msgspec.Struct, frozen=True):
    """Something that a model may call. Sessions and agents run it if it has a `function`.

    A typed function or an OpenAI-style dict works wherever a `Tool` does.

    Example:
        >>> Tool("get_time", "Tell the time.", {"type": "object", "properties": {"zone": {"type": "string"}}})
    """

    name: str
    description: str = ""
    parameters: Json = {}
    """The JSON Schema of the arguments."""
    function: Callable[..., Any] | None = None
    sequential: bool = False
    """Whether the tool runs alone, in the order in which the model asked for it."""
    timeout: float | None = None
    """The seconds that one call may take, in place of the session's `tool_timeout`."""
    signature: type | None = None
    """A struct of the function's parameters. Without one, arguments are checked against `parameters`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the tool's function, so that a decorated function still works as a function."""
        if self.function is None:
            raise InputError(f"The tool {self.name} has no function.")
        return self.function(*args, **kwargs)

    def validate(self, arguments: Json) -> Json:
        """Check the arguments of a call, and convert them to the types that the function takes.

        Args:
            arguments: The arguments as the model wrote them. They are not changed.

        Raises:
            ValueError: The arguments do not match. The message says what is wrong with them.

        Example:
            >>> result = weather(**weather.validate(call.arguments))
        """
        # Without a copy, a function that changes its arguments would change the history.
        arguments = msgspec.to_builtins(arguments)
        if self.signature is None:
            return dict(convert(arguments, self.parameters))
        converted = convert(arguments, self.signature)
        return {name: getattr(converted, name) for name in arguments}


ToolLike = Tool | Callable[..., Any] | Mapping[str, Any]


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, name: str | None = None, sequential: bool = False, timeout: float | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(function: Callable[..., Any] | None = None, /, **settings: Any) -> Any:
    """Make a tool of a typed function. A plain function works as a tool too; this decorator adds settings.

    Args:
        function: The function. Its annotations give the schema, and its docstring gives the descriptions.
        name: The name that the model sees, in place of the function's.
        sequential: Whether the tool runs alone, in the order in which the model asked for it.
        timeout: The seconds that one call may take, in place of the session's `tool_timeout`.

    Raises:
        InputError: The function's parameters cannot be described as JSON.

    Example:
        >>> @segue.tool(timeout=5)
        ... def weather(city: str) -> str:
        ...     '''Get the weather in a city.'''
    """

    def decorate(function: Callable[..., Any]) -> Tool:
        given = {name: value for name, value in settings.items() if value is not None}
        return msgspec.structs.replace(as_tool(function), **given)

    return decorate(function) if function else decorate


def as_tool(given: ToolLike) -> Tool:
    """Turn a typed function or an OpenAI-style dict into a new `Tool`. Return a `Tool` as it is."""
    if isinstance(given, Tool):
        return given
    if isinstance(given, (dict, Mapping)):
        return _make_tool_from_dict(given)
    if callable(given):
        return _make_tool_from_function(given)
    raise InputError(f"A tool is a function, a segue.Tool or a dict, not a {type(given).__name__}.")


def _make_tool_from_dict(given: Mapping[str, Any]) -> Tool:
    """Read a tool in the shape of Chat Completions, Responses or Anthropic Messages."""
    try:
        # This proves that the dict is JSON, and gives the tool a copy of its own.
        copy = msgspec.json.decode(dumps(given if type(given) is dict else dict(given)))
    except (TypeError, RecursionError) as problem:
        raise InputError(f"A tool given as a dict must be JSON: {problem}.") from None
    fields = copy.get("function", copy)
    if not isinstance(fields, dict) or not isinstance(fields.get("name"), str):
        raise InputError("A tool given as a dict needs a name. A provider's own tools go in `extra`.")
    name = fields["name"]
    description = fields.get("description") or ""
    schema = fields.get("parameters") or fields.get("input_schema") or {}
    if not isinstance(description, str) or not isinstance(schema, dict):
        raise InputError(f"The tool {name} needs text for its description, and a JSON Schema for its parameters.")
    return Tool(name, description, schema)


def _make_tool_from_function(function: Callable[..., Any]) -> Tool:
    description = describe_function(function)
    schema = msgspec.json.decode(description.schema_json)
    return Tool(description.name, description.summary, schema, function, signature=description.signature)
