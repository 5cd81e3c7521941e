"""What the catalogue says about a provider. A provider in the user's config takes the same fields."""

from typing import Literal

from msgspec import Struct

from segue.core.json import Json


class Family(Struct, frozen=True, forbid_unknown_fields=True):
    """Facts that a group of models share. They apply whether or not the catalogue lists the model."""

    match: str
    """A regular expression that must match at the start of the model's id."""
    facts: Json
    """Some of the fields of `Facts`."""


class ErrorRule(Struct, frozen=True, forbid_unknown_fields=True):
    """A rule that recognises one kind of error in a provider's response."""

    kind: Literal["auth", "quota", "rate_limit", "not_found", "context_length", "bad_request", "server"]
    """The kind that the error has when both `match` and `status` fit it."""
    match: str = ""
    """A regular expression to search for in the error's code, type and message."""
    status: tuple[int, ...] = ()
    """The HTTP statuses to which the rule applies."""


class Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A provider in the catalogue: its address, its format, how it takes a key, and its usual models."""

    title: str = ""
    """The provider's name as it is shown to people."""
    like: str | None = None
    """Another provider, from which this one inherits its models and every field that it does not set."""

    # The format and the address.
    api: str = "openai-chat"
    """The name of the format that the provider speaks."""
    apis: dict[str, str] = {}
    """Other formats for some models. Each key is a regular expression for the start of a model's id."""
    only_api: str | None = None
    """If set, the user may not change `api`. The text gives the reason, and is shown in the error."""
    base_url: str = ""
    """The address, written as the format's official SDK takes it. It may contain a `${VARIABLE}`."""

    # The key.
    key_env: tuple[str, ...] = ()
    """The environment variables that may hold the key. If there are none, the provider needs no key."""
    key_optional: bool = False
    """Whether the provider also works without a key."""
    key_header: str | None = None
    """The header that carries the key, if it is not the format's usual one."""
    finds_credentials: bool = False
    """Whether, when there is no key, Segue looks for credentials in the same places as the cloud's own tools."""
    implicit: bool = True
    """Whether a key in the environment is enough to make this the default provider."""

    overseas: bool = True
    """Whether the provider is outside mainland China. The proxy mode `overseas` applies only to those that are."""

    # The models.
    default_model: str | None = None
    """The model to use when only the provider is named."""
    cheap_model: str | None = None
    """The model for small jobs such as summaries, when the config names none for that purpose."""
    embed_model: str | None = None
    """The model for embeddings, when the config names none."""
    image_model: str | None = None
    """The model that generates images, when the config names none."""
    any_model: bool = False
    """Whether the provider serves models that the user chooses. If so, an unlisted model causes no warning."""
    discover: bool | None = None
    """Whether to ask the server for its models' windows.

    If left out, Segue asks only in a format that cannot work without them, such as Ollama's.
    """
    models_path: str | None = None
    """The path of a fuller list of models than the format's own. It is added to the base URL without its `/v1`."""
    embedded: bool = False
    """Whether Segue starts the server itself. A model's name is then a Hugging Face repository or a file."""
    downloads: bool = False
    """Whether the provider downloads any model that a request names.

    A caller that serves other people should then offer only the models that the config lists.
    """

    keep_alive: bool = True
    """Whether a connection may be used for more than one request."""
    errors: tuple[ErrorRule, ...] = ()
    """The provider's own rules for recognising errors. They are tried before the general rules."""
    defaults: Json = {}
    """Facts for all of the provider's models. What is known about a family or a single model overrides them."""
    families: tuple[Family, ...] = ()
    """Facts for groups of the provider's models. A later family overrides an earlier one."""
