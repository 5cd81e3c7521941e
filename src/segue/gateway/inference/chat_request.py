"""Turning the body of a chat request into a checked `Request`."""

from msgspec import Struct
from msgspec.structs import replace

from segue.core.errors import InputError
from segue.core.offload import offload_if
from segue.core.options import Options
from segue.core.passthrough import Passthrough
from segue.core.requests import Request, resolve_tools
from segue.gateway.access.field_guards import check_request
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.inference.call import InferenceCall


class ChatRequest(Struct, frozen=True):
    """A chat request that the caller is allowed to make."""

    parsed: ParsedRequest
    """What the caller wrote, including how to answer and what to store."""
    request: Request
    """What the model is asked. It does not hold stored messages yet."""


async def read_chat_request(call: InferenceCall, model: str | None = None, stream: bool = False) -> ChatRequest:
    """Parse and check a request. Gemini's format has `model` and `stream` in the URL, and not in the body.

    Raises:
        InputError: The request is malformed.
        HttpError: The request asks for something that its caller may not have.
    """
    parsed = await call.parse_body(call.api_format.parse_request)
    options = call.build_options(model or parsed.passthrough.model, parsed.options)
    passthrough = replace(parsed.passthrough, model=options["model"] or "")
    passthrough = _add_feature_header(call, passthrough)
    parsed = replace(parsed, passthrough=passthrough, stream=parsed.stream or stream)
    request = await offload_if(call.is_large, _check_and_build, call, parsed, options)
    return ChatRequest(parsed, request)


def _check_and_build(call: InferenceCall, parsed: ParsedRequest, options: Options) -> Request:
    check_request(parsed, call.client.config.gateway.allow)
    if not (parsed.messages or parsed.passthrough.references or parsed.previous_response_id):
        raise InputError("The request has no messages.")
    tools = resolve_tools(parsed.tools, options)
    return Request(parsed.messages, tools, parsed.schema, options=options, passthrough=parsed.passthrough)


def _add_feature_header(call: InferenceCall, passthrough: Passthrough) -> Passthrough:
    """Pass on the header in which the caller turns on features of the provider, if it sent one."""
    name = call.api_format.feature_header
    value = call.exchange.get_header(name.encode()) if name else ""
    if not value:
        return passthrough
    features = [feature.strip() for feature in value.split(",")]
    # Claude Code names its own way of signing in, which is not how the operator signs in.
    features = [feature for feature in features if feature.isascii() and "oauth" not in feature]
    headers = {name: ",".join(filter(str.isprintable, features))} if features else {}
    return replace(passthrough, headers=headers, untranslatable=(*passthrough.untranslatable, f"the header {name}"))
