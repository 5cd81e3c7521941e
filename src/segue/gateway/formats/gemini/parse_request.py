"""Parsing a generateContent request: its system prompt, tools and options. `parse_messages` reads the conversation."""

from segue.core.json import Json
from segue.gateway.formats.body import decode_body
from segue.gateway.formats.fields import find_unknown_names, pop_fields, require_one_answer
from segue.gateway.formats.gemini.field_names import normalize_fields, to_list
from segue.gateway.formats.gemini.parse_messages import ContentsParser
from segue.gateway.formats.gemini.schemas import to_json_schema
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_levels import level_from_budget, level_from_effort
from segue.gateway.formats.request_builder import RequestBuilder
from segue.wire.gemini.encode import API

_OPTION_BY_FIELD = {
    "temperature": "temperature",
    "topP": "top_p",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
}
_TOOL_CHOICE_BY_MODE = {"ANY": "required", "NONE": "none"}
_OUTPUT_FIELDS = ("responseMimeType", "responseSchema", "responseJsonSchema")
_PLAIN_FUNCTION_FIELDS = frozenset({"name", "description", "parametersJsonSchema"})
_FUNCTION_FIELDS = _PLAIN_FUNCTION_FIELDS | {"parameters"}


def parse_gemini_request(data: bytes) -> ParsedRequest:
    """Parse the body of a generateContent request. The model, and whether to stream, are in the URL instead."""
    body = normalize_fields(decode_body(data))
    if "generateContentRequest" in body:  # A request to count tokens may wrap the real request.
        body = normalize_fields(body["generateContentRequest"])
    body.pop("model", None)
    builder = RequestBuilder(api=API)

    system = body.pop("systemInstruction", None)
    if system:
        builder.add_system_prompt([part["text"] for part in to_list(system["parts"])], system)
    ContentsParser(builder).parse(to_list(body.pop("contents")))
    for tool_group in to_list(body.pop("tools", [])):
        _parse_tool_group(normalize_fields(tool_group), builder)
    if "cachedContent" in body:
        builder.references.append("cachedContent")

    # What Segue does not know of these two objects goes back into the body.
    tool_config = normalize_fields(body.pop("toolConfig", {}))
    _parse_tool_choice(tool_config, builder)
    if tool_config:
        body["toolConfig"] = tool_config
    generation_config = normalize_fields(body.pop("generationConfig", {}))
    _parse_options(generation_config, builder)
    if generation_config:
        body["generationConfig"] = generation_config
    return builder.build(body)


def _parse_tool_group(group: Json, builder: RequestBuilder) -> None:
    """Parse one entry of `tools`. It may hold functions, and tools that Google runs itself."""
    for declaration in group.pop("functionDeclarations", ()):
        fields = normalize_fields(declaration)
        json_schema = fields.get("parametersJsonSchema")
        is_plain = bool(json_schema) and declaration.keys() == _PLAIN_FUNCTION_FIELDS
        is_plain = is_plain and type(declaration["description"]) is str
        schema = json_schema or to_json_schema(fields.get("parameters") or {})
        wire = None if is_plain else declaration
        unknown_names = find_unknown_names(fields, _FUNCTION_FIELDS)
        builder.add_tool(declaration["name"], declaration.get("description"), schema, wire, unknown_names)
    if group:
        builder.provider_tools.append(group)


def _parse_tool_choice(tool_config: Json, builder: RequestBuilder) -> None:
    """Take `functionCallingConfig` out of `toolConfig`."""
    calling_config = normalize_fields(tool_config.pop("functionCallingConfig", {}))
    if not calling_config:
        return
    mode = calling_config.get("mode", "").upper()
    allowed_names = calling_config.get("allowedFunctionNames", ())
    names_one_tool = mode == "ANY" and len(allowed_names) == 1
    choice = allowed_names[0] if names_one_tool else _TOOL_CHOICE_BY_MODE.get(mode, "auto")

    builder.options["tool_choice"] = choice
    builder.tool_choice = {"toolConfig": {"functionCallingConfig": calling_config}}
    if allowed_names and choice not in allowed_names:
        builder.untranslatable.append("allowedFunctionNames")


def _parse_options(config: Json, builder: RequestBuilder) -> None:
    """Take the fields that Segue has options for out of `generationConfig`."""
    require_one_answer(config.get("candidateCount"), "candidateCount")
    builder.take_options(config, _OPTION_BY_FIELD)

    thinking = normalize_fields(config.pop("thinkingConfig", {}))
    if thinking:
        builder.reasoning = {"generationConfig": {"thinkingConfig": thinking}}
        if "thinkingBudget" in thinking:
            builder.options["reasoning"] = level_from_budget(thinking["thinkingBudget"])
        else:
            builder.options["reasoning"] = level_from_effort(thinking.get("thinkingLevel"))

    if config.get("responseMimeType") == "application/json":
        output = pop_fields(config, _OUTPUT_FIELDS)
        builder.output = {"generationConfig": output}
        builder.schema = dict(output.get("responseJsonSchema") or to_json_schema(output.get("responseSchema", {})))
