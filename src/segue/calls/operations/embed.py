"""Embedding as a job for the attempt loop."""

import asyncio
import copy
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from segue.calls.attempts import ActiveAttempt
from segue.calls.exchange import exchange, whole
from segue.catalog.facts import Facts
from segue.config.validation import as_route, instances_of
from segue.core import tokens
from segue.core.errors import BadRequestError, BudgetError, ConfigError, Error, InputError, ProviderError, ServerError
from segue.core.events import Sink
from segue.core.json import dumps, merge
from segue.core.messages import Message
from segue.core.passthrough import Passthrough
from segue.core.replies import Attempt, Change, Usage, total_cost
from segue.core.requests import Options, Request
from segue.handoff.repairs.passthrough import raw_fields
from segue.routing.router import Router
from segue.routing.routes import Plan
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools, Response
from segue.transport.watchdog import Watchdog
from segue.wire.embeddings import OPENAI_EMBEDDINGS, TextBatch, Vectors
from segue.wire.errors import classify_error


class Embeddings(Struct, frozen=True, kw_only=True):
    """A vector for each text, in the order of the texts. They compare only with those of the same `model`."""

    vectors: list[list[float]]
    model: str
    """The `provider/model` that made all of them."""
    usage: Usage = Usage()
    cost: float | None = None
    """US dollars for all of `attempts`; None where a price is unknown."""
    changes: tuple[Change, ...] = ()
    attempts: tuple[Attempt, ...] = ()


async def embed(
    router: Router,
    texts: str | Iterable[str],
    options: Options,
    *,
    dimensions: int | None = None,
    query: bool = False,
    session: str | None = None,
    passthrough: Passthrough | None = None,
) -> Embeddings:
    """Embed texts, in as many requests as the provider's limits take. `query` marks searches, not documents."""
    texts = [texts] if isinstance(texts, str) or not isinstance(texts, Iterable) else list(texts)
    for n, text in enumerate(texts):
        if not (isinstance(text, str) and text):
            raise InputError(f"Text {n} cannot be embedded: each must be a string that is not empty.")
    if dimensions is not None and not (isinstance(dimensions, int) and dimensions > 0):
        raise InputError("dimensions must be a whole number, at least 1.")
    options = options | {"purpose": options.get("purpose") or "embed"}
    request = Request([Message.of("user", *texts[:1])], (), options, None, session, passthrough)
    plan = _of_one_model(router, await router.plan(request))
    model = plan.first.name
    vectors: list[list[float]] = []
    attempts: list[Attempt] = []
    for some in _batches(texts, plan.first.model.facts):
        job = EmbedJob(router.pools, request, model, TextBatch(some, dimensions, query))
        try:
            made, _, records = await router.run(plan, job)
        except Error as error:
            error.attempts = (*attempts, *error.attempts)
            raise
        vectors += made
        attempts += records
    return Embeddings(
        vectors=vectors,
        model=model,
        usage=sum((attempt.usage for attempt in attempts), Usage()),
        cost=total_cost(attempts),
        changes=tuple(change for attempt in attempts for change in attempt.changes),
        attempts=tuple(attempts),
    )


def _of_one_model(router: Router, plan: Plan) -> Plan:
    """The instances of the route's first model. A pool's turn must not choose it, or two calls would not compare."""
    name, config = plan.route.rpartition(">")[2], router.config
    while (
        name in config.routes and not instances_of(route := as_route(config.routes[name], config)) and route.fallbacks
    ):
        name = route.fallbacks[0]
    listed = instances_of(as_route(config.routes[name], config)) if name in config.routes else []
    first = router.routes.target(listed[0]) if listed else plan.first
    model = first.name if first in plan.targets else plan.first.name
    return replace(plan, targets={_embedding(t): params for t, params in plan.targets.items() if t.name == model})


def _embedding(target: Target) -> Target:
    """A hub name alone does not always tell what a model is for, and llama.cpp must not be started for this one."""
    if target.provider.embedded and target.model.facts.kind != "embed":
        target = copy.copy(target)
        target.learn({"kind": "embed"})
    return target


def _batches(texts: list[str], facts: Facts) -> Iterator[list[str]]:
    start = size = 0
    for n, text in enumerate(texts):
        more = tokens.estimate_text(text)
        # Digits and rare scripts take up to twice the estimate.
        if n > start and (n - start == facts.batch_texts or 2 * (size + more) > facts.batch_tokens):
            yield texts[start:n]
            start, size = n, 0
        size += more
    if texts:
        yield texts[start:]


class EmbedJob:
    """One batch of texts."""

    def __init__(self, pools: ConnectionPools, request: Request, model: str, batch: TextBatch) -> None:
        self._pools, self._model, self._batch = pools, model, batch
        self.request = request
        self.sink: Sink | None = None

    def lacks(self, target: Target) -> str:
        return "" if target.name == self._model else "model"

    def tokens(self, target: Target) -> tuple[int, int]:
        return sum(map(tokens.estimate_text, self._batch.texts)), 0

    def quote(self, target: Target) -> float | None:
        """What the batch is expected to cost. It has no output to allow for."""
        price = target.model.facts.price
        return price.cost(Usage(self.tokens(target)[0]), 0) if price else None

    async def run(self, attempt: ActiveAttempt) -> list[list[float]]:
        target, record, batch = attempt.target, attempt.record, self._batch
        if self.lacks(target):  # A budget's `then` has led here.
            raise BudgetError(f"The budget for {self._model} is used up, and no other model's vectors match its own.")
        if target.provider.embedded:
            from segue.local import embedder

            values, count, cut = await asyncio.to_thread(embedder.embed, target.model.id, batch.texts, batch.query)
            made = Vectors(values, count, cut=cut)
        else:
            made = await self._ask(attempt)
        record.usage = Usage(made.tokens or self.tokens(target)[0], estimated=not made.tokens)
        price = target.model.facts.price
        record.cost = made.cost if made.cost is not None or not price else price.cost(record.usage, record.time)
        if made.cut:
            record.changes += (Change("truncated", "embedded only the start of a text that is too long", made.cut),)
        sizes = set(map(len, made.values))
        if len(made.values) != len(batch.texts) or len(sizes) > 1 or 0 in sizes:
            raise ServerError(f"{len(batch.texts)} texts gave {len(made.values)} vectors of sizes {sorted(sizes)}")
        if batch.dimensions and sizes != {batch.dimensions}:
            raise BadRequestError(f"The model gives {sizes.pop()} dimensions, and cannot give {batch.dimensions}")
        attempt.on_output()
        return made.values

    async def _ask(self, attempt: ActiveAttempt) -> Vectors:
        target = attempt.target
        if (embedder := target.format.embeddings) is None:
            raise ConfigError(f"{target.name} cannot embed in the format {target.format.name}. Set purposes.embed.")

        async def read(response: Response, _: Watchdog) -> Vectors:
            made = embedder.read(data := await whole(response))
            if not made.values:
                raise classify_error(response.status, data, target.provider.errors)
            return made

        url, body = embedder.request(target.base_url, target.model.id, self._batch)
        fields, attempt.record.changes = raw_fields(
            self.request.options, self.request.passthrough, target.model, embedder is OPENAI_EMBEDDINGS
        )
        return await exchange(self._pools, attempt, url, dumps(merge(body, fields)), read)

    async def mend(self, target: Target, error: ProviderError) -> bool:
        return False
