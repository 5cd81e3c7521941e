"""The chat endpoints: a codec run backwards at each end of a client's step."""

import asyncio
from typing import Any

from msgspec.structs import replace

from segue.agent.step import step
from segue.core import tokens
from segue.core.errors import ContextOverflowError, InputError
from segue.core.json import dumps
from segue.core.messages import Text
from segue.core.replies import Change, Reply
from segue.core.requests import Request, resolve_tools
from segue.core.schemas import parse_output
from segue.gateway import guards, stored
from segue.gateway.calls import GatewayCall, reported, reported_all
from segue.gateway.formats.parsing import ParsedRequest
from segue.gateway.formats.writing import HttpError, InboundFormat, ResponseWriter
from segue.gateway.relay import Relay, prompted


class Chat:
    """One format's endpoints. Gemini's have the model, and whether to stream, in the path."""

    def __init__(self, inbound: InboundFormat) -> None:
        self.inbound = inbound

    def _request(self, call: GatewayCall, model: str | None) -> tuple[ParsedRequest, Request]:
        accepted = call.parsed(self.inbound.accept)
        passed, messages, tools = accepted.passed, accepted.messages, accepted.tools
        options = call.options(model or passed.model, accepted.options)
        guards.check(accepted, call.client.config.gateway.allow)
        if not (messages or passed.references or accepted.previous):
            raise InputError("The request has no messages.")
        passed.model, passed.originals = options["model"] or "", accepted.originals
        passed.unknown_names = [*{name: 0 for original in accepted.originals for name in original.unknown_names}]
        if self.inbound.flags and (flags := call.exchange.header(self.inbound.flags.encode())):
            # Claude Code names its own way to sign in, which is not the operator's.
            kept = [flag for flag in map(str.strip, flags.split(",")) if flag.isascii() and "oauth" not in flag]
            passed.headers = {self.inbound.flags: ",".join(filter(str.isprintable, kept))} if kept else {}
            passed.untranslatable = [*passed.untranslatable, f"the header {self.inbound.flags}"]
        return accepted, Request(messages, resolve_tools(tools, options), options, accepted.schema, None, passed)

    async def count(self, call: GatewayCall, model: str | None = None) -> None:
        """Segue's estimate, which needs no provider and so holds for every model."""
        accepted, request = self._request(call, model)
        request = replace(
            request, messages=await stored.earlier(call, accepted) + await stored.resolved(call, accepted)
        )
        headers = reported(accepted.passed.model, 0, [Change("estimate", "counted by Segue's estimate")])
        await call.exchange.json(
            {"totalTokens" if model else "input_tokens": tokens.estimate_request(request)}, headers
        )

    async def answer(
        self, call: GatewayCall, model: str | None = None, stream: bool = False, listed: bool = False
    ) -> None:
        """`listed` puts a whole reply in an array, which is Gemini's stream without `alt=sse`."""
        accepted, request = self._request(call, model)
        accepted.stream |= stream
        answer, exchange = self.inbound.answer(accepted), call.exchange
        if accepted.stream:
            return await _stream(call, answer, request)
        reply = await exchange.attend(_reply(call, answer, request, None))
        answer.start(reply.usage.input)
        answer.replay(reply)
        body = answer.finish(reply)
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
        return await relay.fail(HttpError.of(error))  # Codex knows an overflow only from an event of the stream.
    finally:
        heart.cancel()
    return await relay.finish(reply)


async def _reply(call: GatewayCall, answer: ResponseWriter, request: Request, relay: Relay | None) -> Reply:
    """The model's reply. Whatever is to be stored is, before the caller learns that the reply is complete."""
    accepted = answer.accepted
    if call.exchange.headers.get(stored.SESSION):
        reply = await stored.turn(call, accepted, request.options, relay)
    else:
        instructions, new = accepted.messages[: accepted.unstored], accepted.messages[accepted.unstored :]
        if accepted.previous or accepted.refers:
            new = (await stored.resolved(call, accepted))[accepted.unstored :]
            request = replace(request, messages=instructions + await stored.earlier(call, accepted) + new)
        reply = await step(call.client.router, request, relay)
        if accepted.store:
            await stored.keep(call, answer.id, accepted.previous, [*new, reply.message])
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
