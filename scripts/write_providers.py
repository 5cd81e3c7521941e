"""Write the table of docs/providers.md from the catalogue. Run `python scripts/write_providers.py`."""

import re
from pathlib import Path

from segue.config import Config
from segue.config.providers import Providers

PAGE = Path(__file__).parent.parent / "docs/providers.md"
VERIFIED = {
    "real server": "llamacpp local ollama",
    "recordings": "anthropic azure bedrock cerebras dashscope deepseek gemini groq huggingface mistral openai "
    "openrouter vertex xai zai",
    "referee": "anthropic dashscope deepseek gemini mistral moonshot openai",
}
_FEATURES = {"reasoning": "reasoning", "vision": "vision", "pdf": "PDF", "audio": "audio", "structured": "schemas"}


def row(providers: Providers, name: str) -> list[str]:
    """A provider's cells. It has a feature if any listed model has it, or without a list, if an unknown model would."""
    provider, listed = providers.get(name), providers.models(name)
    chat = [facts for model in listed or ["-"] if (facts := providers.facts(name, model)).kind == "chat"]
    features = [label for field, label in _FEATURES.items() if any(getattr(facts, field) for facts in chat)]
    features += ["embeddings"] * bool(provider.embed_model) + ["images"] * bool(provider.image_model)
    keys = [f"`{variable}`{' (optional)' * provider.key_optional}" for variable in provider.key_env[:1]]
    return [
        f"`{name}`",
        provider.title,
        ", ".join([provider.api, *provider.apis.values()]),
        " or ".join(keys + ["cloud sign-in"] * provider.finds_credentials) or "none",
        str(len(listed) or "any"),
        ", ".join(features) or "-",
        ", ".join(way for way, names in VERIFIED.items() if name in names.split()) or "documents only",
    ]


def page() -> str:
    """The page, with its first table written anew."""
    providers, head = Providers(Config()), ["Name", "Provider", "Format", "Key", "Models", "Features", "Verified by"]
    rows = [head, ["---"] * len(head), *(row(providers, name) for name in providers.names())]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in rows)
    return re.sub(r"(?m)(^\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"), count=1)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
