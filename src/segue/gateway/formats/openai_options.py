"""The options that OpenAI's two formats, Chat Completions and Responses, spell in the same way."""

from typing import Any

from segue.core.json import Json
from segue.gateway.formats.request_builder import RequestBuilder


def parse_user_and_tool_choice(body: Json, builder: RequestBuilder) -> None:
    """Read who the end user is, and take `tool_choice` out of the body. The tools must have been parsed before."""
    builder.options["user"] = body.get("safety_identifier") or body.get("user")
    choice = body.pop("tool_choice", None)
    if not choice:
        return
    if isinstance(choice, str):
        builder.options["tool_choice"] = "required" if choice == "any" else choice
        if not builder.tools:
            builder.managed_fields["tool_choice"] = choice
    else:
        _parse_tool_choice_object(choice, builder)


def _parse_tool_choice_object(choice: Any, builder: RequestBuilder) -> None:
    builder.tool_choice = {"tool_choice": choice}
    # Chat Completions nests the details under the name of the type. Responses has them beside the type.
    details = choice.get(choice["type"]) or choice
    tool_names = [tool.name for tool in builder.tools]
    if choice["type"] == "function" or details.get("name") in tool_names:
        builder.options["tool_choice"] = details["name"]
    else:
        builder.options["tool_choice"] = details.get("mode", "auto")
        builder.untranslatable.append(f"tool_choice.{choice['type']}")


def parse_output_schema(output_format: Json) -> Json | None:
    """Return the JSON Schema that an output format asks for, or None if it asks for plain text."""
    if output_format.get("type") == "text":
        return None
    return dict(output_format.get("schema") or {"type": "object"})
