"""The chat endpoints of all four formats, and their endpoints for counting tokens."""

import asyncio

from msgspec.structs import replace

from segue.core import tokens
from segue.core.errors import ContextOverflowError
from segue.core.json import dumps
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.records import Change
from segue.core.replies import Reply
from segue.gateway.call_headers import build_call_headers, build_final_headers
from segue.gateway.errors import HttpError
from segue.gateway.formats.response_writer import ResponseWriter
from segue.gateway.inference import sessions, stored_responses
from segue.gateway.inference.call import InferenceCall
from segue.gateway.inference.chat_request import ChatRequest, read_chat_request
from segue.gateway.inference.prompted_output import extract_json_answer
from segue.gateway.inference.stream import ResponseStream

_ESTIMATE_NOTICE = Change("estimate", "counted by Segue's estimate")


async def answer(call: InferenceCall) -> None:
    """Answer a request whose body names the model, and says whether to stream."""
    chat = await read_chat_request(call)
    if chat.parsed.stream:
        await _send_stream(call, chat)
    else:
        await _send_whole(call, chat)


async def answer_gemini(call: InferenceCall) -> None:
    """Answer `generateContent`."""
    await _send_whole(call, await read_chat_request(call, _get_model_in_path(call)))


async def stream_gemini(call: InferenceCall) -> None:
    """Answer `streamGenerateContent`. Without `alt=sse` its response is a JSON array, which here has one item."""
    wants_events = call.exchange.get_query_parameter("alt") == "sse"
    chat = await read_chat_request(call, _get_model_in_path(call), stream=wants_events)
    if wants_events:
        await _send_stream(call, chat)
    else:
        await _send_whole(call, chat, in_array=True)


async def count_tokens(call: InferenceCall) -> None:
    """Count the tokens of a Messages or a Responses request."""
    await _send_token_count(call, await read_chat_request(call), "input_tokens")


async def count_gemini_tokens(call: InferenceCall) -> None:
    """Answer `countTokens`."""
    await _send_token_count(call, await read_chat_request(call, _get_model_in_path(call)), "totalTokens")


def _get_model_in_path(call: InferenceCall) -> str:
    model: str = call.exchange.scope["path_params"]["model_name"]
    return model


async def _send_whole(call: InferenceCall, chat: ChatRequest, in_array: bool = False) -> None:
    """Call the model, and send its reply as one JSON body."""
    writer = call.api_format.writer(chat.parsed)
    reply = await call.exchange.run_while_connected(_get_reply(call, chat, writer.response_id, stream=None))
    # A response can be as large as its request, because the Responses format repeats the instructions and the tools.
    body = await offload_if(call.is_large, _encode_reply, writer, reply, in_array)
    await call.exchange.send_json(body, build_final_headers(reply.model, reply.attempts, reply.changes))


def _encode_reply(writer: ResponseWriter, reply: Reply, in_array: bool) -> bytes:
    body = writer.write_reply(reply)
    return dumps([body] if in_array else body)


async def _send_stream(call: InferenceCall, chat: ChatRequest) -> None:
    """Call the model, and send its reply as server-sent events."""
    exchange = call.exchange
    writer = call.api_format.writer(chat.parsed)
    stream = ResponseStream(exchange, writer, chat.request, call.is_large)
    exchange.end_stream_with_error = stream.end_with_error
    heartbeats = asyncio.create_task(stream.send_heartbeats(call.client.config.gateway.heartbeat))
    try:
        reply = await exchange.run_while_connected(_get_reply(call, chat, writer.response_id, stream))
    except ContextOverflowError as error:
        if not exchange.get_header(b"originator").startswith("codex"):
            raise
        # Codex recognises an overflow only as an event of the stream, and not as an HTTP error.
        await stream.end_with_error(HttpError.from_error(error))
        return
    finally:
        heartbeats.cancel()
    await stream.finish(reply)


async def _get_reply(call: InferenceCall, chat: ChatRequest, response_id: str, stream: ResponseStream | None) -> Reply:
    """Get the model's reply. If it is to be stored, that is done before the caller learns that it is complete."""
    if sessions.names_session(call):
        reply = await sessions.run_session_turn(call, chat, stream)
    else:
        reply = await _call_outside_session(call, chat, response_id, stream)
    if chat.parsed.schema is not None:
        reply = extract_json_answer(reply)
    return reply


async def _call_outside_session(
    call: InferenceCall, chat: ChatRequest, response_id: str, stream: ResponseStream | None
) -> Reply:
    """Call the model. A request in the Responses format may continue stored responses, and may be stored itself."""
    parsed = chat.parsed
    request = chat.request
    messages = parsed.messages
    if parsed.previous_response_id or parsed.has_item_references:
        messages = await stored_responses.resolve_item_references(call, parsed)
        history = await stored_responses.load_history(call, parsed.previous_response_id)
        instructions = messages[: parsed.instruction_count]
        request = replace(request, messages=instructions + history + messages[parsed.instruction_count :])

    reply = await call.execute(request, stream)
    if parsed.store:
        new_messages = [*messages[parsed.instruction_count :], reply.message]
        await stored_responses.store_response(call, response_id, parsed.previous_response_id, new_messages)
    return reply


async def _send_token_count(call: InferenceCall, chat: ChatRequest, field_name: str) -> None:
    """Send Segue's estimate of a request's size. It needs no provider, and so works for every model."""
    if sessions.names_session(call):
        history = await sessions.load_session_history(call, chat.parsed)
    else:
        history = await stored_responses.load_history(call, chat.parsed.previous_response_id)
    messages = history + await stored_responses.resolve_item_references(call, chat.parsed)

    is_slow = call.is_large or len(messages) > MANY_ITEMS
    count = await offload_if(is_slow, tokens.estimate_request, replace(chat.request, messages=messages))
    headers = build_call_headers(chat.parsed.passthrough.model, 0, [_ESTIMATE_NOTICE])
    await call.exchange.send_json({field_name: count}, headers)
