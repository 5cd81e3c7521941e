"""The chat endpoints: a codec run backwards at each end of a client's step."""

import asyncio
from typing import Any

from msgspec.structs import replace

from segue.core import tokens
from segue.core.errors import ContextOverflowError, InputError
from segue.core.json import dumps
from segue.core.messages import Text
from segue.core.replies import Change, Reply
from segue.core.requests import Request, resolve_tools
from segue.core.schemas import parse_output
from segue.gateway import field_guards, stored
from segue.gateway.calls import GatewayCall, reported, reported_all
from segue.gateway.errors import HttpError
from segue.gateway.formats.inbound import InboundFormat
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.response_writer import ResponseWriter
from segue.gateway.relay import Relay, prompted


class Chat:
    """One format's endpoints. Gemini's have the model, and whether to stream, in the path."""

    def __init__(self, inbound: InboundFormat) -> None:
        self.inbound = inbound

    def _request(self, call: GatewayCall, model: str | None) -> tuple[ParsedRequest, Request]:
        accepted = call.parsed(self.inbound.parse_request)
        passed, messages, tools = accepted.passthrough, accepted.messages, accepted.tools
        options = call.options(model or passed.model, accepted.options)
        field_guards.check_request(accepted, call.client.config.gateway.allow)
        if not (messages or passed.references or accepted.previous_response_id):
            raise InputError("The request has no messages.")
        passed = replace(passed, model=options["model"] or "")
        if self.inbound.feature_header and (flags := call.exchange.header(self.inbound.feature_header.encode())):
            # Claude Code names its own way to sign in, which is not the operator's.
            kept = [flag for flag in map(str.strip, flags.split(",")) if flag.isascii() and "oauth" not in flag]
            headers = {self.inbound.feature_header: ",".join(filter(str.isprintable, kept))} if kept else {}
            untranslatable = (*passed.untranslatable, f"the header {self.inbound.feature_header}")
            passed = replace(passed, headers=headers, untranslatable=untranslatable)
        accepted = replace(accepted, passthrough=passed)
        return accepted, Request(
            messages, resolve_tools(tools, options), accepted.schema, options=options, passthrough=passed
        )

    async def count(self, call: GatewayCall, model: str | None = None) -> None:
        """Segue's estimate, which needs no provider and so holds for every model."""
        accepted, request = self._request(call, model)
        request = replace(
            request, messages=await stored.earlier(call, accepted) + await stored.resolved(call, accepted)
        )
        headers = reported(accepted.passthrough.model, 0, [Change("estimate", "counted by Segue's estimate")])
        await call.exchange.json(
            {"totalTokens" if model else "input_tokens": tokens.estimate_request(request)}, headers
        )

    async def answer(
        self, call: GatewayCall, model: str | None = None, stream: bool = False, listed: bool = False
    ) -> None:
        """`listed` puts a whole reply in an array, which is Gemini's stream without `alt=sse`."""
        accepted, request = self._request(call, model)
        accepted = replace(accepted, stream=accepted.stream or stream)
        answer, exchange = self.inbound.writer(accepted), call.exchange
        if accepted.stream:
            return await _stream(call, answer, request)
        reply = await exchange.attend(_reply(call, answer, request, None))
        body = answer.write_reply(reply)
        return await exchange.json([body] if listed else body, reported_all(reply.model, reply.attempts, reply.changes))


async def _stream(call: GatewayCall, answer: ResponseWriter, request: Request) -> None:
    relay = Relay(call.exchange, answer, lambda: tokens.estimate_request(request))
    call.fail = relay.fail
    heart = asyncio.create_task(relay.beat(call.client.config.gateway.heartbeat))
    try:
        reply = await call.exchange.attend(_reply(call, answer, request, relay))
    except ContextOverflowError as error:
        if not call.exchange.header(b"originator").startswith("codex"):
            raise
        return await relay.fail(
            HttpError.from_error(error)
        )  # Codex knows an overflow only from an event of the stream.
    finally:
        heart.cancel()
    return await relay.finish(reply)


async def _reply(call: GatewayCall, answer: ResponseWriter, request: Request, relay: Relay | None) -> Reply:
    """The model's reply. Whatever is to be stored is, before the caller learns that the reply is complete."""
    accepted = answer.request
    if call.exchange.headers.get(stored.SESSION):
        reply = await stored.turn(call, accepted, request.options, relay)
    else:
        instructions, new = (
            accepted.messages[: accepted.instruction_count],
            accepted.messages[accepted.instruction_count :],
        )
        if accepted.previous_response_id or accepted.has_item_references:
            new = (await stored.resolved(call, accepted))[accepted.instruction_count :]
            request = replace(request, messages=instructions + await stored.earlier(call, accepted) + new)
        reply = await call.execute(request, relay)
        if accepted.store:
            await stored.keep(call, answer.response_id, accepted.previous_response_id, [*new, reply.message])
    return reply if accepted.schema is None else _unwrapped(reply)


def _unwrapped(reply: Reply) -> Reply:
    """A model that was only asked for JSON may put a code fence or a sentence around it, which no SDK parses."""
    if reply.stop != "stop" or not prompted(reply.changes):
        return reply
    try:
        bare = dumps(parse_output(reply.text, Any)).decode()
    except ValueError:
        return reply
    others = [part for part in reply.message.parts if not isinstance(part, Text)]
    last = [part for part in reply.message.parts if isinstance(part, Text)][-1]
    return replace(reply, message=reply.message.with_parts([*others, Text(bare, last.native)]))
