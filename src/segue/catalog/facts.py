"""What the catalogue can say about a provider or a model. A user's config takes the same fields."""

from typing import Literal

from msgspec import Struct

from segue.core.json import Json
from segue.core.replies import Usage
from segue.core.requests import Level

Parameter = Literal["temperature", "top_p", "stop", "max_tokens", "forced_tools", "tools"]


class Rates(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cached tokens without a rate of their own cost as much as other input."""

    input: float
    output: float = 0.0
    cache_read: float | None = None
    cache_write: float | None = None


class Tier(Rates, frozen=True, kw_only=True):
    """The rates for the whole of a call whose input is more than `above` tokens."""

    above: int


class OffPeak(Rates, frozen=True, kw_only=True):
    """The rates from `start` up to `end` each day, both `HH:MM` in UTC. The span may cross midnight."""

    start: str
    end: str


class Price(Rates, frozen=True, kw_only=True):
    tiers: tuple[Tier, ...] = ()
    off_peak: tuple[OffPeak, ...] = ()
    image: float | None = None
    """US dollars for each generated image, where images are not billed by the token."""

    def cost(self, usage: Usage, at: float, hour_writes: int = 0) -> float:
        """What `usage` costs at the time `at`. A cache write that lasts an hour costs twice as much as fresh input."""
        rates: Rates = self
        for span in self.off_peak:
            now = f"{int(at // 3600 % 24):02}:{int(at // 60 % 60):02}"
            if (span.start <= now) + (now < span.end) + (span.end < span.start) == 2:
                rates = span
        if self.tiers:
            rates = max((t for t in self.tiers if usage.input > t.above), key=lambda t: t.above, default=rates)
        fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
        millionths = (
            fresh * rates.input
            + usage.cache_read * (rates.input if rates.cache_read is None else rates.cache_read)
            + hour_writes * 2 * rates.input
            + (usage.cache_write - hour_writes) * (rates.input if rates.cache_write is None else rates.cache_write)
            + usage.output * rates.output
        )
        return round(millionths / 1e6, 12)

    def most(self, input: int, output: int) -> float:
        """The most that so many tokens can cost, at any hour and however they are cached."""
        rates = max((t for t in self.tiers if input > t.above), key=lambda t: t.above, default=self)
        return (input * max(rates.input, rates.cache_write or 0) + output * rates.output) / 1e6


class Facts(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One model at one provider: what it can do, and the dialect that it insists on."""

    kind: Literal["chat", "embed", "image"] = "chat"
    window: int | None = None
    """Tokens of input and output together."""
    max_input: int | None = None
    """A limit on input alone, where that is lower than the window."""
    max_output: int | None = None
    price: Price | None = None
    purposes: tuple[str, ...] = ()
    """What the model suits. A suggestion only."""

    tools: Literal["native", "emulated", "none"] = "native"
    structured: bool = False
    """It takes a JSON Schema for its answer."""
    vision: bool = True
    pdf: bool = False
    audio: bool = False
    image_types: tuple[str, ...] = ("image/png", "image/jpeg", "image/gif", "image/webp")
    media_urls: bool = True
    """The provider fetches media from a URL."""
    result_media: bool = False
    """Media may sit inside a tool result. Otherwise it moves to a user message after the results."""

    reasoning: bool = False
    """It can reason."""
    thinks: bool = False
    """It reasons when the request says nothing."""
    efforts: dict[Level, Json] = {}
    """The body fields that select each level. A level that is missing takes the nearest one."""
    thinking_budget: bool = False
    """Thinking is a share of `max_tokens`, at least 1,024, and cannot begin in the middle of a tool loop."""
    binds_thinking: bool = False
    """A signature holds only after the very conversation that came before it."""
    reasoning_field: Literal["reasoning_content", "reasoning", "content", "tags"] | None = None
    """Where a Chat Completions message carries the model's own reasoning back: a field, a chunk, or think tags."""
    reasoning_filler: str | None = None
    """What that field must hold, while the model thinks, on a turn that has no reasoning of its own."""
    signature_filler: str | None = None
    """The signature for a tool call that another model made."""
    starts_in_reasoning: bool = False
    """The chat template supplies `<think>`, so only the closing tag is seen."""

    refuses: tuple[Parameter, ...] = ()
    refuses_thinking: tuple[Parameter, ...] = ()
    """Refused only while it reasons. For `tools`, reasoning is turned off; anything else is dropped."""
    needs_max_tokens: bool = False
    """Every request must state an output limit."""
    one_sampler: bool = False
    """It takes `temperature` or `top_p`, but not both."""
    max_temperature: float = 2.0
    max_tokens_field: str = "max_tokens"
    """The name of the output limit in Chat Completions."""
    stream_usage: bool = True
    """Chat Completions streams need, and accept, `stream_options.include_usage`."""
    stream_only: bool = False
    """It refuses whole replies, at least while it reasons, so Segue streams and collects them."""
    cache_marks: bool = False
    """It caches a prompt only where the request marks it."""

    system: Literal["anywhere", "placed", "first", "none"] = "first"
    """Where it accepts system messages. Others become user text.

    `placed` is `first`, and wherever a gateway's caller has put one in the model's own format.
    """
    prefill: bool = True
    """The conversation may end with an assistant message."""
    alternate: bool = False
    """User and assistant must take turns, the user first."""
    user_first: bool = False
    """The conversation must open with a user message."""
    user_after_tool: bool = True
    """A user message may directly follow a tool result."""
    call_id: str = "[a-zA-Z0-9_-]{1,40}"
    """The call ids that it accepts, as a regular expression. It must admit nine letters and digits."""
    inline_refs: bool = False
    """It does not follow `$ref` in a tool's schema."""
    counter: str | None = None
    """An exact token counter: `provider`, `tiktoken:ENCODING` or `tokenizers:REPO_OR_FILE`."""

    batch_texts: int = 32
    batch_tokens: int = 16_000
    """The most that one request for embeddings may hold."""
    image_fields: Json = {}
    """Body fields for every request for pictures."""


class Model(Struct, frozen=True):
    """A model as one account reaches it: all that handoff and the codecs know of a target."""

    provider: str
    id: str
    api: str
    facts: Facts
    account: str = ""

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.id}"


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    """Facts that hold for every model whose name matches a regular expression, listed or not."""

    match: str
    facts: Json


class ErrorRule(Struct, frozen=True, forbid_unknown_fields=True):
    """An error is of `kind` if its status is among `status` and `match` is found in its code, type or message."""

    kind: Literal["auth", "quota", "rate_limit", "not_found", "context_length", "bad_request", "server"]
    match: str = ""
    status: tuple[int, ...] = ()


class Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A provider in the catalogue."""

    title: str = ""
    like: str | None = None
    """The provider to inherit every other field from, its models too."""
    api: str = "openai-chat"
    apis: dict[str, str] = {}
    """Another format for the models whose names match a regular expression."""
    only_api: str | None = None
    """Why `api` may not be changed."""
    base_url: str = ""
    """As the format's official SDK takes it. It may name a `${VARIABLE}`."""
    key_env: tuple[str, ...] = ()
    """The variables that may hold the key. With none, no key is needed."""
    key_optional: bool = False
    key_header: str | None = None
    """The header for the key, where that is not the format's usual one."""
    finds_credentials: bool = False
    """Without a key, it looks for credentials where its cloud's own tools do."""
    implicit: bool = True
    """A key in the environment is enough for the command to choose this provider."""
    overseas: bool = True
    """It is outside mainland China, so proxy mode `overseas` applies to it."""
    default_model: str | None = None
    cheap_model: str | None = None
    embed_model: str | None = None
    image_model: str | None = None
    any_model: bool = False
    """It serves models of the user's own choosing, so an unlisted name earns no warning."""
    discover: bool | None = None
    """Ask the server for its models' windows. Left out: only in a format that cannot do without, as Ollama's."""
    models_path: str | None = None
    """Where the server has a fuller list of models than its format's, from the base URL without `/v1`."""
    embedded: bool = False
    """Segue starts the server itself, and a model's name is a hub repository or a file."""
    downloads: bool = False
    """It fetches any model that a request names, so the gateway serves only those that the config lists."""
    keep_alive: bool = True
    """Connections may be used again."""
    errors: tuple[ErrorRule, ...] = ()
    """Tried before the general rules."""
    defaults: Json = {}
    """Facts for all of its models, unless something more exact is known."""
    families: tuple[Family, ...] = ()
