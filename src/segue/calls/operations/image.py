"""Making pictures from a prompt."""

import math
import re
from collections.abc import Iterable
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt, compute_cost
from segue.calls.context import CallContext
from segue.calls.exchange import exchange, read_body
from segue.calls.operation import Operation
from segue.core import tokens
from segue.core.errors import ConfigError, Error, InputError
from segue.core.json import dumps
from segue.core.messages import Message, Origin
from segue.core.offload import MANY_BYTES, offload_if
from segue.core.options import Options
from segue.core.records import Change, Usage
from segue.core.replies import Reply
from segue.core.requests import BaseRequest
from segue.routing.plan import Plan
from segue.routing.targets import Target
from segue.transport.http import Response
from segue.transport.watchdog import Watchdog
from segue.wire import ReplyBuilder
from segue.wire.errors import classify_error
from segue.wire.images import OPENAI_IMAGES, ImageBatch, ImageCodec

MAX_IMAGES = 100
_TOKENS_PER_IMAGE = 4200
"""What a picture is taken for until its tokens are counted: a megapixel at OpenAI's high quality."""
_MEGAPIXEL = 2**20
_SIZE = re.compile(r"([1-9][0-9]{0,4})[x×]([1-9][0-9]{0,4})")
_REFUSAL_STATUS = 400
"""OpenAI refuses a prompt with this status, and a refusal is a reply, not an error."""


class ImageRequest(BaseRequest[Reply], frozen=True):
    """A request for pictures."""

    default_purpose: ClassVar[str] = "image"

    prompt: str
    count: int = 1
    size: tuple[int, int] | None = None
    """The width and the height in pixels."""

    @property
    def text(self) -> str:
        """The prompt."""
        return self.prompt


def build_image_request(prompt: str, n: int, size: str | None, options: Options) -> ImageRequest:
    """Build a request from a caller's arguments. `size` is as in `1536x1024`.

    Raises:
        InputError: The prompt is empty, or `n` or `size` is malformed.
    """
    if not (isinstance(prompt, str) and prompt.strip()):
        raise InputError("A picture needs a prompt, as a string.")
    if not (isinstance(n, int) and 1 <= n <= MAX_IMAGES):
        raise InputError(f"n must be a whole number from 1 to {MAX_IMAGES}.")
    if size in (None, "auto"):
        return ImageRequest(prompt, n, options=options)
    sides = _SIZE.fullmatch(str(size))
    if not sides:
        raise InputError("size must be a width and a height in pixels, such as 1536x1024.")
    return ImageRequest(prompt, n, (int(sides[1]), int(sides[2])), options=options)


class ImageOperation(Operation[ImageRequest, Reply]):
    """Makes the pictures in as many requests as that takes.

    A refusal is a reply that stops with `content_filter`. If a later request fails, the pictures that are already paid
    for are returned, with the stop `other` and a change that says why.
    """

    name = "generate_content"

    def __init__(self, request: ImageRequest, plan: Plan, context: CallContext) -> None:
        self.request = request
        self._answers: list[Reply] = []
        self._missing = request.count
        self._failure: Error | None = None

    def lacks_capability(self, target: Target) -> bool:
        return target.format.images is None

    def estimate_usage(self, target: Target) -> Usage:
        megapixels = math.prod(self.request.size or ()) / _MEGAPIXEL
        output = self._count_for(target) * _TOKENS_PER_IMAGE * max(megapixels, 1)
        return Usage(tokens.estimate_text(self.request.prompt), round(output))

    def estimate_max_cost(self, target: Target) -> float | None:
        return compute_cost(target.model, self.estimate_usage(target), images=self._count_for(target))

    def list_private_texts(self) -> Iterable[str]:
        return [self.request.prompt]

    async def send(self, attempt: ActiveAttempt) -> Reply:
        target = attempt.target
        model = target.model
        codec = target.format.images
        if codec is None or target.provider.embedded:
            raise ConfigError(f"{target.name} cannot make pictures. Name an image model, or set purposes.image.")
        if self.request.size and not codec.has_exact_size:
            attempt.add_changes([Change("parameter", "used the model's nearest shape and resolution for size")])
        builder = await self._fetch_images(attempt, codec)
        message = Message("assistant", builder.build(), Origin(model.provider, model.id, model.account, model.api))
        reply: Reply = Reply(
            message=message, model=target.name, stop=builder.stop or "other", raw_stop=builder.raw_stop
        )
        count = len(reply.images)
        if count or builder.usage:
            estimate = Usage(tokens.estimate_text(self.request.prompt), count * _TOKENS_PER_IMAGE, estimated=True)
            attempt.record_usage(builder.usage or estimate, images=count)
        return reply

    async def accept(self, answer: Reply) -> None:
        self._answers.append(answer)
        self._missing -= len(answer.images)
        self.is_finished = self._missing <= 0 or answer.stop != "stop" or not answer.images

    def give_up(self, error: Error) -> None:
        if not self._answers:
            raise error
        self._failure = error

    def build_result(self) -> Reply:
        last = self._answers[-1]
        parts = [part for answer in self._answers for part in answer.message.parts]
        reply = replace(last, message=last.message.with_parts(parts))
        changes = list(reply.changes)
        if self._failure:
            reply = replace(reply, stop="other", raw_stop=None)
            changes.append(Change("images", str(self._failure)))
        if self._missing > 0:
            changes.append(Change("images", f"made {len(reply.images)} of {self.request.count} pictures"))
        return replace(reply, changes=tuple(changes))

    def _count_for(self, target: Target) -> int:
        """Count the pictures that the next request asks a target for."""
        codec = target.format.images
        return min(self._missing, codec.max_per_request) if codec else 1

    async def _fetch_images(self, attempt: ActiveAttempt, codec: ImageCodec) -> ReplyBuilder:
        target = attempt.target
        builder = ReplyBuilder(target.model.facts, {}, target.provider.errors)

        async def read(response: Response, watchdog: Watchdog) -> None:
            data = await read_body(response, watchdog)
            try:
                await offload_if(len(data) > MANY_BYTES, codec.read, data, builder)
            except msgspec.DecodeError:
                if response.status != _REFUSAL_STATUS:
                    raise
            if builder.stop is None:
                raise classify_error(response.status, data, target.provider.errors)

        batch = ImageBatch(self.request.prompt, self._count_for(target), self.request.size)
        url, body = codec.request(target.endpoint.base_url, target.model.id, batch)
        body |= target.model.facts.image_fields
        body = attempt.add_raw_fields(body, self.request.passthrough, is_callers_format=codec is OPENAI_IMAGES)
        await exchange(attempt, url, dumps(body), read, readable_status=_REFUSAL_STATUS)
        return builder
