"""Writes the table in docs/providers.md from the catalogue. Run `python scripts/write_providers.py`."""

import re
from pathlib import Path

from segue.config import Config
from segue.config.providers import Providers
from segue.config.settings import Provider

PAGE = Path(__file__).parent.parent / "docs/providers.md"

VERIFIED = {
    "real server": "llamacpp local ollama",
    "recordings": "anthropic azure bedrock cerebras dashscope deepseek gemini groq huggingface mistral openai "
    "openrouter vertex xai zai",
    "referee": "anthropic dashscope deepseek gemini mistral moonshot openai",
}
"""Each way in which the tests verify a provider, with the providers that they verify in that way."""

_HEADINGS = ["Name", "Provider", "Format", "Key", "Models", "Features", "Verified by"]

_FEATURES = {"reasoning": "reasoning", "vision": "vision", "pdf": "PDF", "audio": "audio", "structured": "schemas"}
"""The facts that the table shows, each with its label."""

_UNLISTED_MODEL = "-"
_TABLE = re.compile(r"(^\|.*\n)+", re.MULTILINE)


def render_page() -> str:
    """Return the text of the page, with its first table replaced by a current one."""
    providers = Providers(Config())
    rows = [_HEADINGS, ["---"] * len(_HEADINGS)]
    rows += [_make_row(providers, name) for name in providers.names()]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return _TABLE.sub(lambda _: table, PAGE.read_text("utf-8"), count=1)


def _make_row(providers: Providers, name: str) -> list[str]:
    """Make a provider's cells, in the order of `_HEADINGS`."""
    provider = providers.get(name)
    model_count = len(providers.models(name))
    verified_by = [way for way, names in VERIFIED.items() if name in names.split()]
    return [
        f"`{name}`",
        provider.title,
        ", ".join([provider.api, *provider.apis.values()]),
        " or ".join(_list_ways_to_sign_in(provider)) or "none",
        str(model_count) if model_count else "any",
        ", ".join(_list_features(providers, name)) or "-",
        ", ".join(verified_by) or "documents only",
    ]


def _list_ways_to_sign_in(provider: Provider) -> list[str]:
    """List the provider's first key variable and its cloud sign-in, where it has them."""
    ways = []
    if provider.key_env:
        note = " (optional)" if provider.key_optional else ""
        ways.append(f"`{provider.key_env[0]}`{note}")
    if provider.finds_credentials:
        ways.append("cloud sign-in")
    return ways


def _list_features(providers: Providers, name: str) -> list[str]:
    """List the features that any of a provider's models has. If it lists no models, its default facts decide."""
    models = providers.models(name) or [_UNLISTED_MODEL]
    all_facts = [providers.facts(name, model) for model in models]
    chat_facts = [facts for facts in all_facts if facts.kind == "chat"]
    features = [label for field, label in _FEATURES.items() if any(getattr(facts, field) for facts in chat_facts)]
    provider = providers.get(name)
    if provider.embed_model:
        features.append("embeddings")
    if provider.image_model:
        features.append("images")
    return features


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8", newline="\n")
