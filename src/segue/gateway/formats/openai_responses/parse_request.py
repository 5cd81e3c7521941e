"""Parsing a Responses request: its instructions, tools and options. `parse_messages` reads the conversation."""

from msgspec.structs import replace

from segue.core.errors import InputError
from segue.core.json import Json
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import find_unknown_names, require_string
from segue.gateway.formats.openai_options import parse_output_schema, parse_user_and_tool_choice
from segue.gateway.formats.openai_responses.ids import RESPONSE_ID_PREFIX
from segue.gateway.formats.openai_responses.parse_messages import InputParser
from segue.gateway.formats.parsed_request import DeclaredTool, ParsedRequest
from segue.gateway.formats.reasoning_levels import level_from_effort
from segue.gateway.formats.request_builder import RequestBuilder
from segue.wire.openai_responses.calls import flatten_name
from segue.wire.openai_responses.encode import API

_REPEATED_FIELDS = ("instructions", "tools", "tool_choice", "previous_response_id", "metadata", "parallel_tool_calls")
"""The fields of a request that its response repeats."""
_REFERENCE_FIELDS = ("previous_response_id", "conversation", "prompt")
"""The fields that stand for a part of the conversation which the provider holds."""
_OPTION_BY_FIELD = {"temperature": "temperature", "top_p": "top_p", "max_output_tokens": "max_tokens"}
_REASONING_FIELDS = frozenset({"effort", "summary"})
_TOOL_FIELDS = frozenset({"type", "name", "description", "parameters", "format"})
_CUSTOM_TOOL_SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
"""A custom tool takes raw text. Models know it as a function with one string argument."""


def parse_responses_request(data: bytes) -> ParsedRequest:
    """Parse the body of a Responses request."""
    body = decode_body(data, item_lists=("input",))
    builder = RequestBuilder(api=API, model=require_string(body.pop("model")))
    stream = bool(body.pop("stream", False))
    store = body.get("store") is not False
    repeated_fields = {name: body[name] for name in _REPEATED_FIELDS if name in body}
    if body.get("background"):
        raise InputError("`background` is not served. Stream the response instead.")
    previous_response_id = _take_stored_response_id(body)
    builder.references = [name for name in _REFERENCE_FIELDS if name in body]

    instructions = require_string(body.pop("instructions", ""))
    builder.add_system_prompt([instructions], instructions)
    instruction_count = len(builder.messages)
    input_parser = InputParser(builder)
    if "input" in body or not builder.references:
        input_parser.parse(body.pop("input"))

    declared_tools: dict[str, DeclaredTool] = {}
    for tool in body.pop("tools", ()):
        _parse_tool(tool, declared_tools, builder)
    _parse_options(body, builder)
    return replace(
        builder.build(body, stream),
        store=store,
        previous_response_id=previous_response_id,
        has_item_references=input_parser.has_item_references,
        instruction_count=instruction_count,
        repeated_fields=repeated_fields,
        declared_tools=declared_tools,
    )


def _take_stored_response_id(body: Json) -> str | None:
    """Take `previous_response_id` out of the body if the gateway made it. A provider's id stays for the provider."""
    response_id = require_string(body.get("previous_response_id", ""))
    if not response_id.startswith(RESPONSE_ID_PREFIX):
        return None
    del body["previous_response_id"]
    return response_id.removeprefix(RESPONSE_ID_PREFIX)


def _parse_tool(entry: Json, declared_tools: dict[str, DeclaredTool], builder: RequestBuilder) -> None:
    """Parse one entry of `tools`: a tool, or a namespace of tools. Those that need it are added to `declared_tools`."""
    if entry["type"] not in ("function", "custom", "namespace"):
        builder.provider_tools.append(entry)
        return
    namespace = require_string(entry["name"]) if entry["type"] == "namespace" else None
    # Every tool keeps its original, because the encoder would add `strict: false`, which is not OpenAI's default.
    wire = entry
    for tool in entry["tools"] if namespace else [entry]:
        unknown_names = find_unknown_names(tool, _TOOL_FIELDS)
        name = flatten_name(namespace, require_string(tool["name"]))
        is_custom = tool["type"] == "custom"
        if is_custom:
            builder.add_tool(name, _describe_custom_tool(tool), _CUSTOM_TOOL_SCHEMA, wire, unknown_names)
        else:
            builder.add_tool(name, tool.get("description"), tool.get("parameters"), wire, unknown_names)
        if is_custom or namespace:
            declared_tools[name] = DeclaredTool(tool["name"], namespace, is_custom)
        # The original of the first tool is the whole namespace. An empty one tells the encoder to skip the tool.
        wire = {}


def _describe_custom_tool(tool: Json) -> str:
    """Write the description of the function that stands for a custom tool."""
    description: str = tool.get("description") or ""
    description += "\n\nPut the raw input in the string argument `input`."
    input_format = tool.get("format") or {}
    if input_format.get("definition"):
        description += f" It must follow this {input_format.get('syntax')} grammar:\n{input_format['definition']}"
    return description.strip()


def _parse_options(body: Json, builder: RequestBuilder) -> None:
    """Take the fields that Segue has options for out of the body."""
    builder.take_options(body, _OPTION_BY_FIELD)
    parse_user_and_tool_choice(body, builder)

    reasoning = body.pop("reasoning", None)
    if reasoning:
        builder.reasoning = {"reasoning": reasoning}
        builder.options["reasoning"] = level_from_effort(reasoning.get("effort"))
        builder.untranslatable += [f"reasoning.{name}" for name in find_unknown_names(reasoning, _REASONING_FIELDS)]

    text_config = dict(body.pop("text", {}))
    output_format = text_config.pop("format", None)
    if output_format:
        builder.output = {"text": {"format": output_format}}
        builder.schema = parse_output_schema(output_format)
    if text_config:
        body["text"] = text_config

    include = body.pop("include", None)
    if include == ["reasoning.encrypted_content"]:
        builder.managed_fields["include"] = include
    elif include:
        body["include"] = include

    store = body.pop("store", False)
    if store:  # Segue sends `store: false` by itself.
        body["store"] = store
