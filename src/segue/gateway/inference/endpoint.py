"""The first step of every inference request: reading its body, within the gateway's limits and the key's."""

import functools
from collections.abc import Awaitable, Callable

from segue.client import Client
from segue.gateway.access.authentication import Authenticator
from segue.gateway.access.key_limits import NO_LIMITS, KeyLimiter
from segue.gateway.endpoint import Access, Endpoint
from segue.gateway.exchange import MEGABYTE, HttpExchange
from segue.gateway.formats.inbound import CHAT, InboundFormat
from segue.gateway.inference.call import InferenceCall
from segue.gateway.inference.capacity import Capacity
from segue.gateway.inference.stored_responses import ResponseSweeper
from segue.gateway.keys import Key

InferenceHandler = Callable[[InferenceCall], Awaitable[None]]


class InferenceService:
    """What the inference endpoints of one gateway share."""

    def __init__(self, client: Client, workers: int) -> None:
        self.client = client
        self.capacity = Capacity()
        self.key_limiter = KeyLimiter(client.runtime.coordinator, workers)
        self.sweeper = ResponseSweeper(client)


class InferenceEndpoint(Endpoint):
    """A POST endpoint that is served by a function of an `InferenceCall`. The function sends the response itself."""

    def __init__(
        self,
        authenticator: Authenticator,
        service: InferenceService,
        access: Access,
        handler: InferenceHandler,
        api_format: InboundFormat = CHAT,
    ) -> None:
        super().__init__(authenticator, "POST", access, api_format)
        self._service = service
        self._handler = handler

    async def serve(self, exchange: HttpExchange, key: Key) -> None:
        service = self._service
        settings = service.client.config.gateway
        max_body_size = settings.max_body * MEGABYTE
        reserve_bytes = functools.partial(service.capacity.reserve_bytes, max_body_size)

        service.capacity.reserve_request(settings.max_requests)
        try:
            body = await exchange.read_body(max_body_size, reserve_bytes)
            service.sweeper.start_if_due()
            call = InferenceCall(service.client, exchange, key, self._format, body)
            if key.caps == NO_LIMITS:
                await self._handler(call)
            else:
                async with service.key_limiter.admit(key, body):
                    await self._handler(call)
        finally:
            service.capacity.release(exchange.bytes_received)
