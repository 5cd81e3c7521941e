"""Turning texts into vectors."""

import copy
from collections.abc import Iterable, Iterator
from typing import ClassVar

from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt, compute_cost
from segue.calls.context import CallContext
from segue.calls.exchange import exchange, read_body
from segue.calls.operation import Operation
from segue.catalog.facts import Facts
from segue.core import tokens
from segue.core.errors import BadRequestError, BudgetError, ConfigError, InputError, ServerError
from segue.core.json import dumps
from segue.core.offload import MANY_BYTES, offload, offload_if
from segue.core.options import Options
from segue.core.records import Change, Usage
from segue.core.replies import CallResult
from segue.core.requests import BaseRequest
from segue.routing.plan import Plan, get_last_name
from segue.routing.targets import Target
from segue.transport.http import Response
from segue.transport.watchdog import Watchdog
from segue.wire.embeddings import OPENAI_EMBEDDINGS, TextBatch, Vectors
from segue.wire.errors import classify_error

_TOKEN_MARGIN = 2
"""Digits and rare scripts take up to twice as many tokens as the estimate says."""


class Embeddings(CallResult, frozen=True, kw_only=True):
    """A vector for each text, in the order of the texts. They compare only with vectors of the same `model`."""

    vectors: list[list[float]]


class EmbedRequest(BaseRequest[Embeddings], frozen=True):
    """A request for a vector for each text."""

    default_purpose: ClassVar[str] = "embed"

    texts: list[str]
    dimensions: int | None = None
    is_query: bool = False
    """Whether the texts are searches, which some models embed unlike documents."""

    @property
    def text(self) -> str:
        """The first text."""
        return self.texts[0] if self.texts else ""


def build_embed_request(texts: str | Iterable[str], dimensions: int | None, options: Options) -> EmbedRequest:
    """Build a request from a caller's arguments.

    Raises:
        InputError: A text is empty or no string, or `dimensions` is no whole number above 0.
    """
    texts = [texts] if isinstance(texts, str) or not isinstance(texts, Iterable) else list(texts)
    for position, text in enumerate(texts):
        if not (isinstance(text, str) and text):
            raise InputError(f"Text {position} cannot be embedded: each must be a string that is not empty.")
    if dimensions is not None and not (isinstance(dimensions, int) and dimensions > 0):
        raise InputError("dimensions must be a whole number, at least 1.")
    return EmbedRequest(texts, dimensions, options=options)


class EmbedOperation(Operation[EmbedRequest, Embeddings]):
    """Embeds all texts with one model, in as many requests as the provider's limits take."""

    name = "embeddings"

    def __init__(self, request: EmbedRequest, plan: Plan, context: CallContext) -> None:
        self.request = request
        self._plan = plan
        self._context = context
        self._model = ""
        self._batches: Iterator[list[str]] = iter(())
        self._batch: list[str] = []
        """The texts of the next request."""
        self._vectors: list[list[float]] = []
        self._truncated_in_batch = 0
        self._truncated_count = 0
        """How many texts were longer than the model reads: in the last request, and in all."""

    async def prepare(self) -> None:
        """Keep only the instances of the route's first model: the vectors of two calls must compare."""
        plan = self._plan
        first = self._context.snapshot.router.routes.find_first_listed(get_last_name(plan.route))
        self._model = first.name if first and first in plan.targets else plan.first.name
        plan.targets = {
            _as_embedding_target(target): defaults
            for target, defaults in plan.targets.items()
            if target.name == self._model
        }
        self._batches = _split_into_batches(self.request.texts, plan.first.model.facts)
        self._take_next_batch()

    def lacks_capability(self, target: Target) -> bool:
        return target.name != self._model

    def estimate_usage(self, target: Target) -> Usage:
        return Usage(sum(map(tokens.estimate_text, self._batch)))

    def estimate_max_cost(self, target: Target) -> float | None:
        return compute_cost(target.model, self.estimate_usage(target))

    def list_private_texts(self) -> Iterable[str]:
        return self._batch

    async def send(self, attempt: ActiveAttempt) -> Embeddings:
        target = attempt.target
        if self.lacks_capability(target):  # A budget's `then` has led here.
            raise BudgetError(f"The budget for {self._model} is used up, and no other model's vectors match its own.")
        batch = TextBatch(self._batch, self.request.dimensions, self.request.is_query)
        runs_on_this_machine = target.provider.embedded
        if runs_on_this_machine:
            vectors = await _embed_locally(target, batch)
        else:
            vectors = await self._embed_remotely(attempt, batch)
        usage = Usage(vectors.tokens) if vectors.tokens else replace(self.estimate_usage(target), estimated=True)
        attempt.record_usage(usage, vectors.cost)
        self._truncated_in_batch = vectors.truncated_count
        _validate_vectors(vectors, batch)
        return Embeddings(vectors=vectors.values, model=target.name)

    async def accept(self, answer: Embeddings) -> None:
        self._vectors += answer.vectors
        self._truncated_count += self._truncated_in_batch
        self._take_next_batch()

    def build_result(self) -> Embeddings:
        truncated = Change("truncated", "embedded only the start of a text that is too long", self._truncated_count)
        return Embeddings(
            vectors=self._vectors, model=self._model, changes=(truncated,) if self._truncated_count else ()
        )

    def _take_next_batch(self) -> None:
        self._batch = next(self._batches, [])
        self.is_finished = not self._batch

    async def _embed_remotely(self, attempt: ActiveAttempt, batch: TextBatch) -> Vectors:
        target = attempt.target
        codec = target.format.embeddings
        if codec is None:
            raise ConfigError(f"{target.name} cannot embed in the format {target.format.name}. Set purposes.embed.")

        async def read(response: Response, watchdog: Watchdog) -> Vectors:
            data = await read_body(response, watchdog)
            vectors = await offload_if(len(data) > MANY_BYTES, codec.read, data)
            if not vectors.values:
                raise classify_error(response.status, data, target.provider.errors)
            return vectors

        url, body = codec.request(target.endpoint.base_url, target.model.id, batch)
        body = attempt.add_raw_fields(body, self.request.passthrough, is_callers_format=codec is OPENAI_EMBEDDINGS)
        return await exchange(attempt, url, dumps(body), read)


async def _embed_locally(target: Target, batch: TextBatch) -> Vectors:
    from segue.local import embedder

    values, token_count, truncated_count = await offload(embedder.embed, target.model.id, batch.texts, batch.query)
    return Vectors(values, token_count, truncated_count=truncated_count)


def _as_embedding_target(target: Target) -> Target:
    """Mark a local model as an embedder, so that llama.cpp is not started for it. Its name does not always tell."""
    if target.provider.embedded and target.model.facts.kind != "embed":
        target = copy.copy(target)
        target.learn_facts({"kind": "embed"})
    return target


def _split_into_batches(texts: list[str], facts: Facts) -> Iterator[list[str]]:
    batch: list[str] = []
    batch_tokens = 0
    for text in texts:
        text_tokens = _TOKEN_MARGIN * tokens.estimate_text(text)
        if batch and (len(batch) == facts.batch_texts or batch_tokens + text_tokens > facts.batch_tokens):
            yield batch
            batch = []
            batch_tokens = 0
        batch.append(text)
        batch_tokens += text_tokens
    if batch:
        yield batch


def _validate_vectors(vectors: Vectors, batch: TextBatch) -> None:
    sizes = set(map(len, vectors.values))
    if len(vectors.values) != len(batch.texts) or len(sizes) > 1 or 0 in sizes:
        raise ServerError(f"{len(batch.texts)} texts gave {len(vectors.values)} vectors of sizes {sorted(sizes)}")
    if batch.dimensions and sizes != {batch.dimensions}:
        raise BadRequestError(f"The model gives {sizes.pop()} dimensions, and cannot give {batch.dimensions}")
