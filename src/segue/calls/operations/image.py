"""Making pictures as a job for the attempt loop."""

import math
import re

import msgspec
from msgspec.structs import replace

from segue.calls.attempts import ActiveAttempt
from segue.calls.exchange import exchange, whole
from segue.core import tokens
from segue.core.errors import ConfigError, Error, InputError, ProviderError
from segue.core.events import Sink
from segue.core.json import dumps, merge
from segue.core.messages import Image, Message, Origin
from segue.core.passthrough import Passthrough
from segue.core.replies import Change, Reply, Usage, merge_replies, total_cost
from segue.core.requests import Options, Request
from segue.handoff.repairs.passthrough import raw_fields
from segue.routing.router import Router
from segue.routing.routes import Plan
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools, Response
from segue.transport.watchdog import Watchdog
from segue.wire import ReplyBuilder
from segue.wire.errors import classify_error
from segue.wire.images import OPENAI_IMAGES, ImageBatch

MAX_PICTURES = 100
_PICTURE = 4200
"""The tokens that a picture is taken for until they are counted: a megapixel at OpenAI's high quality."""


async def image(
    router: Router,
    prompt: str,
    options: Options,
    *,
    n: int = 1,
    size: str | None = None,
    session: str | None = None,
    passthrough: Passthrough | None = None,
) -> Reply:
    """`n` pictures, in as many requests as that takes. `size` is as in `1536x1024`.

    A refusal is a reply that stops with `content_filter`. If a later request fails, the pictures that are already paid
    for are returned, with the stop `other` and a change that says why.
    """
    if not (isinstance(prompt, str) and prompt.strip()):
        raise InputError("A picture needs a prompt, as a string.")
    if not (isinstance(n, int) and 1 <= n <= MAX_PICTURES):
        raise InputError(f"n must be a whole number from 1 to {MAX_PICTURES}.")
    sides = re.fullmatch(r"([1-9][0-9]{0,4})[x×]([1-9][0-9]{0,4})", str(size))
    if not sides and size not in (None, "auto"):
        raise InputError("size must be a width and a height in pixels, such as 1536x1024.")
    order = ImageBatch(prompt, n, (int(sides[1]), int(sides[2])) if sides else None)
    options = options | {"purpose": options.get("purpose") or "image"}
    request = Request([Message.of("user", prompt)], (), options, None, session, passthrough)
    plan = await router.plan(request)

    async def paint(wanted: int) -> Reply:
        reply, _, records = await router.run(plan, ImageJob(router.pools, plan, request, replace(order, n=wanted)))
        return replace(reply, attempts=records, cost=total_cost(records))

    reply = last = await paint(n)
    while last.stop == "stop" and _count(last) and _count(reply) < n:
        try:
            last = await paint(n - _count(reply))
        except Error as error:
            failed = (Change("images", str(error)),)
            last = replace(last, message=last.message.with_parts(()), stop="other", raw_stop=None, usage=Usage())
            last = replace(last, changes=failed, attempts=error.attempts)
        reply = replace(
            merge_replies(reply, last), message=last.message.with_parts(reply.message.parts + last.message.parts)
        )
    short = (Change("images", f"made {_count(reply)} of {n} pictures"),) if _count(reply) < n else ()
    return replace(reply, changes=reply.changes + short)


def _count(reply: Reply) -> int:
    return sum(isinstance(part, Image) for part in reply.message.parts)


class ImageJob:
    """As many of an order's pictures as one request can bring."""

    def __init__(self, pools: ConnectionPools, plan: Plan, request: Request, order: ImageBatch) -> None:
        self._pools, self._plan, self._order = pools, plan, order
        self.request = request
        self.sink: Sink | None = None

    def lacks(self, target: Target) -> str:
        return "" if target.format.images else "images"

    def _share(self, target: Target) -> int:
        return min(self._order.n, target.format.images.most if target.format.images else 1)

    def tokens(self, target: Target) -> tuple[int, int]:
        megapixels = math.prod(self._order.size or ()) / 2**20
        return tokens.estimate_text(self._order.prompt), round(self._share(target) * _PICTURE * max(megapixels, 1))

    def quote(self, target: Target) -> float | None:
        """What the request is expected to cost."""
        return _cost(target, Usage(*self.tokens(target)), self._share(target), 0)

    async def run(self, attempt: ActiveAttempt) -> Reply:
        target, record, model = attempt.target, attempt.record, attempt.target.model
        if (painter := target.format.images) is None or target.provider.embedded:
            raise ConfigError(f"{target.name} cannot make pictures. Name an image model, or set purposes.image.")
        changes = list(self._plan.changes)
        if target in self._plan.fallbacks:
            changes.append(Change("fallback", f"{target.name} stood in as a fallback of {self._plan.route}"))
        if self._order.size and not painter.exact:
            changes.append(Change("parameter", "used the model's nearest shape and resolution for size"))
        fields, lost = raw_fields(
            self._plan.targets[target] | self.request.options, self.request.passthrough, model, painter is OPENAI_IMAGES
        )
        record.changes = (*changes, *lost)
        draft = ReplyBuilder(model.facts, {}, target.provider.errors)

        async def read(response: Response, _: Watchdog) -> None:
            data = await whole(response)
            try:
                painter.read(data, draft)
            except msgspec.DecodeError:
                if response.status < 300:
                    raise
            if draft.stop is None:
                raise classify_error(response.status, data, target.provider.errors)

        url, body = painter.request(target.base_url, model.id, replace(self._order, n=self._share(target)))
        body = merge(body | model.facts.image_fields, fields)
        await exchange(self._pools, attempt, url, dumps(body), read, also=400)  # OpenAI refuses with 400.
        attempt.on_output()
        message = Message("assistant", draft.build(), Origin(model.provider, model.id, model.account, model.api))
        reply: Reply = Reply(message=message, model=target.name, stop=draft.stop or "other", raw_stop=draft.raw_stop)
        if (count := _count(reply)) or draft.usage:
            record.usage = draft.usage or Usage(self.tokens(target)[0], count * _PICTURE, estimated=True)
            record.cost = _cost(target, record.usage, count, record.time)
        return replace(reply, usage=record.usage, changes=record.changes)

    async def mend(self, target: Target, error: ProviderError) -> bool:
        return False


def _cost(target: Target, usage: Usage, count: int, at: float) -> float | None:
    if (price := target.model.facts.price) is None:
        return None
    return price.cost(usage, at) if price.image is None else round(count * price.image, 12)
