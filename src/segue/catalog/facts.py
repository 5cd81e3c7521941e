"""What the catalogue says about a model. A model in the user's config takes the same fields."""

from typing import Literal

from msgspec import Struct

from segue.catalog.prices import Price
from segue.core.json import Json
from segue.core.options import Level

Parameter = Literal["temperature", "top_p", "stop", "max_tokens", "forced_tools", "tools"]
"""A part of a request that some models refuse."""


class Facts(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one model at one provider can do, and the rules that a request to it must follow."""

    # Kind, size and price.
    kind: Literal["chat", "embed", "image"] = "chat"
    """Whether the model chats, makes embeddings or generates images."""
    window: int | None = None
    """The context window: the most tokens of input and output together."""
    max_input: int | None = None
    """The most tokens of input, if that is less than the window."""
    max_output: int | None = None
    """The most tokens in one reply."""
    price: Price | None = None
    """What the model costs. None means that the price is unknown, not that the model is free."""
    purposes: tuple[str, ...] = ()
    """The purposes that the model suits. This is only a suggestion to the user."""

    # Tools, schemas and media.
    tools: Literal["native", "emulated", "none"] = "native"
    """Whether tools are called through the API (`native`), through the prompt (`emulated`), or not at all."""
    structured: bool = False
    """Whether the model takes a JSON Schema for its answer."""
    vision: bool = True
    """Whether the model reads images."""
    pdf: bool = False
    """Whether the model reads PDF files."""
    audio: bool = False
    """Whether the model takes audio as input."""
    image_types: tuple[str, ...] = ("image/png", "image/jpeg", "image/gif", "image/webp")
    """The media types of the images that the model reads."""
    media_urls: bool = True
    """Whether the provider fetches media from a URL."""
    result_media: bool = False
    """Whether a tool result may contain media. If not, the media moves to a user message after the results."""

    # Reasoning.
    reasoning: bool = False
    """Whether the model can reason."""
    thinks: bool = False
    """Whether the model reasons when the request does not mention reasoning."""
    efforts: dict[Level, Json] = {}
    """The body fields that select each level of reasoning. For a level that is missing, the nearest one is used."""
    thinking_budget: bool = False
    """Whether thinking is a share of `max_tokens`.

    The share is at least 1,024 tokens, and such thinking cannot begin in the middle of a tool loop.
    """
    binds_thinking: bool = False
    """Whether the signature of a thinking block is valid only while the conversation before it is unchanged."""
    reasoning_field: Literal["reasoning_content", "reasoning", "content", "tags"] | None = None
    """How a Chat Completions message carries the model's own reasoning back to it.

    `reasoning_content` and `reasoning` are fields of the message. `content` is a chunk of the message's content.
    `tags` is `<think>` tags in its text.
    """
    reasoning_filler: str | None = None
    """The text for `reasoning_field` on a turn that has no reasoning, if the model requires one while it thinks."""
    signature_filler: str | None = None
    """The signature to put on a tool call that another model made."""
    starts_in_reasoning: bool = False
    """Whether the chat template supplies the opening `<think>`, so that a reply shows only the closing tag."""

    # The parameters of a request.
    refuses: tuple[Parameter, ...] = ()
    """The parameters that the model refuses. They are dropped from the request."""
    refuses_thinking: tuple[Parameter, ...] = ()
    """The parameters that the model refuses only while it reasons.

    For `tools`, reasoning is turned off. Any other parameter is dropped.
    """
    needs_max_tokens: bool = False
    """Whether every request must state an output limit."""
    one_sampler: bool = False
    """Whether the model refuses a request that sets both `temperature` and `top_p`."""
    max_temperature: float = 2.0
    """The highest temperature that the model takes. A higher one is lowered to this."""
    max_tokens_field: str = "max_tokens"
    """The name of the output limit in Chat Completions."""
    stream_usage: bool = True
    """Whether a Chat Completions stream needs, and accepts, `stream_options.include_usage`."""
    stream_only: bool = False
    """Whether the model only streams, at least while it reasons. Segue then collects a stream into a whole reply."""
    cache_marks: bool = False
    """Whether the provider caches a prompt only up to places that the request marks."""

    # The shape of the conversation.
    system: Literal["anywhere", "placed", "first", "none"] = "first"
    """Where the model accepts system messages. A system message in any other place becomes user text.

    `placed` means at the start, and also wherever the caller put one in a request in the model's own format.
    """
    prefill: bool = True
    """Whether the conversation may end with an assistant message."""
    alternate: bool = False
    """Whether the user and the assistant must take turns, with the user first."""
    user_first: bool = False
    """Whether the conversation must begin with a user message."""
    user_after_tool: bool = True
    """Whether a user message may come directly after a tool result."""
    call_id: str = "[a-zA-Z0-9_-]{1,40}"
    """A regular expression for the tool call ids that the model accepts. It must allow nine letters and digits."""
    inline_refs: bool = False
    """Whether each `$ref` in a tool's schema must be replaced by its definition, as the model does not follow it."""
    counter: str | None = None
    """An exact token counter for the model: `provider`, `tiktoken:ENCODING` or `tokenizers:REPO_OR_FILE`."""

    # Embeddings and images.
    batch_texts: int = 32
    """The most texts in one request for embeddings."""
    batch_tokens: int = 16_000
    """The most tokens in one request for embeddings."""
    image_fields: Json = {}
    """Body fields to add to every request that generates images."""


class Model(Struct, frozen=True):
    """A model as one account reaches it. This is all that handoff and the codecs know about a target."""

    provider: str
    id: str
    """The provider's own name for the model."""
    api: str
    """The name of the format in which the provider serves the model."""
    facts: Facts
    account: str = ""
    """A label for the account. Signed reasoning is valid only for the account that received it."""

    @property
    def name(self) -> str:
        """The model's full name, as `provider/id`."""
        return f"{self.provider}/{self.id}"
