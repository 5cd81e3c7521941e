"""Regenerate src/segue/catalog/models from public data and catalog_extra.toml.

Run `python scripts/update_catalog.py`. It gets each source with pip or npm, unless given a local copy.
LiteLLM and pi-ai say which models exist and what they can do; genai-prices has the last word on prices.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]

MODELS = Path(__file__).parent.parent / "src/segue/catalog/models"
EXTRA = Path(__file__).with_name("catalog_extra.toml")


class Source(NamedTuple):
    """What each source calls a provider, and which of its models to take."""

    litellm: str = ""
    """A pattern, as LiteLLM splits some providers by the kind of model."""
    pi: str = ""
    genai: str = ""
    only: str = ""
    """A pattern that a wanted id starts with."""
    abroad: bool = False
    """LiteLLM and pi-ai describe this provider's twin abroad, whose prices differ."""


SOURCES = {
    "openai": Source("openai", "openai", "openai", r"gpt-(\d|image|audio)|o\d|text-"),
    "azure": Source("azure", "azure", "azure", r"gpt-(4o|4\.1|[5-9]|image)|o[3-9]|text-"),
    "anthropic": Source("anthropic", "anthropic", "anthropic"),
    "gemini": Source("gemini", "google", "google", r"gemini-(?!exp|gemma|omni|robotics)|gemma-4"),
    "deepseek": Source("deepseek", "deepseek", "deepseek", r"deepseek-(?!coder|r1|v3)"),
    "dashscope": Source("dashscope", only="(?!qwen-image)"),
    "moonshot": Source("moonshot", "moonshotai-cn"),
    "moonshot-intl": Source("moonshot", "moonshotai", "moonshotai"),
    "zhipu": Source("zai", "zai", "zhipuai", abroad=True),
    "zai": Source("zai", "zai", "zai"),
    "qianfan": Source(),
    "volcengine": Source("volcengine", only="(?!dola-|seedream-)"),
    "minimax": Source("minimax", "minimax-cn", "minimax", r"MiniMax-M(2\.7|[3-9])"),
    "siliconflow": Source(),
    "siliconflow-intl": Source(),
    "hunyuan": Source("tencent", only="(?!ap-|seedream-|.*-preview)"),
    "xai": Source("xai", "xai", "x-ai", r"grok-(?!.*(beta|gv2|multi-agent))"),
    "mistral": Source("mistral", "mistral", "mistral", "(?!codestral-mamba|mistral-tiny|mistral-vibe|labs-)"),
    "groq": Source("groq", "groq", "groq"),
    "cerebras": Source("cerebras", "cerebras", "cerebras", "(?!llama-3.1)"),
    "together": Source("together_ai", "together", "together", ".*/"),
    "fireworks": Source("", "fireworks", "fireworks", ".*/models/|.*-latest"),
    "openrouter": Source("", "openrouter", "openrouter", "(?!~)[^:]*(:free)?$"),
    "huggingface": Source("", "huggingface"),
    "bedrock": Source("", "amazon-bedrock", "aws"),
    "vertex": Source(
        "vertex_ai(-(language-|embedding-|anthropic_)models)?",
        "google-vertex",
        "google",
        r"gemini-(?!.*(exp|omni|robotics|live|tts|audio|transcribe|cyber|computer|2\.0))|claude-(?!3|.*@default)",
    ),
}

KINDS = {"chat": "chat", "responses": "chat", "embedding": "embed", "image_generation": "image"}
LITELLM_RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
PI_RATES = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}
CHEAP = 3.0
"""The output price up to which a model is suggested for chores, not for the main conversation."""


def rates(row: Json, names: dict[str, str], scale: float = 1, suffix: str = "") -> Json:
    """A row's rates under our names. The sources write zero, or less, for a rate that they do not know."""
    found = {ours: row.get(theirs + suffix) or 0 for ours, theirs in names.items()}
    return {ours: round(rate * scale, 6) for ours, rate in found.items() if rate > 0}


def tiered(base: Json, tiers: dict[int, Json]) -> Json | None:
    """A price whose tiers each take from `base` the rates that they leave out."""
    if "input" not in base:
        return None
    steps = [{"above": above} | base | tiers[above] for above in sorted(tiers)]
    return base | ({"tiers": steps} if steps else {})


def litellm_price(row: Json) -> Json | None:
    """The price in a row of LiteLLM's, which has two spellings for tiers and two for images."""
    if row["mode"] == "image_generation":
        by_token = rates(row, {"input": "input_cost_per_token", "output": "output_cost_per_image_token"}, 1e6)
        each = row.get("output_cost_per_image") or row.get("input_cost_per_image")
        return by_token if len(by_token) == 2 else {"input": 0, "image": each} if each else None
    if ranges := row.get("tiered_pricing"):
        tiers = {int(step["range"][0]): rates(step, LITELLM_RATES, 1e6) for step in ranges}
        return tiered(tiers.pop(min(tiers)), tiers)
    marks = filter(None, (re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key) for key in row))
    tiers = {int(mark[2]) * 1000: rates(row, LITELLM_RATES, 1e6, mark[1]) for mark in marks}
    return tiered(rates(row, LITELLM_RATES, 1e6), tiers)


def pi_price(row: Json) -> Json | None:
    """The price in a row of pi-ai's."""
    tiers = {step["inputTokensAbove"]: rates(step, PI_RATES) for step in row["cost"].get("tiers", [])}
    return tiered(rates(row["cost"], PI_RATES), tiers)


def genai_price(prices: Any) -> Json | None:
    """A `ModelPrice` of genai-prices, in which each rate has tiers of its own."""
    known = {name: rate for name in PI_RATES if (rate := getattr(prices, f"{name}_mtok", None)) is not None}
    steps = {name: {tier.start: tier.price for tier in getattr(rate, "tiers", [])} for name, rate in known.items()}

    def above(tokens: int) -> Json:
        passed = {name: [price for start, price in sorted(steps[name].items()) if start <= tokens] for name in known}
        return {name: float([getattr(rate, "base", rate), *passed[name]][-1]) for name, rate in known.items()}

    return tiered(above(-1), {start: above(start) for tiers in steps.values() for start in tiers})


def daily_price(price_at: Callable[[datetime], Json | None], day: date) -> Json | None:
    """The highest price of `day`, with the spans in which a lower one holds."""
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC)
    step = timedelta(minutes=15)
    spans = [(price, list(times)) for price, times in groupby((midnight + n * step for n in range(96)), price_at)]
    peak = max((price for price, _ in spans if price), key=lambda price: price["input"], default=None)
    off_peak = [
        {"start": f"{times[0]:%H:%M}", "end": f"{times[-1] + step:%H:%M}"}
        | {k: price[k] for k in PI_RATES if k in price}
        for price, times in spans
        if price and price != peak
    ]
    return peak and peak | ({"off_peak": off_peak} if off_peak else {})


def model_facts(litellm: Json, pi: Json, genai: Any, day: date, abroad: bool = False) -> Json:
    """One model's facts, from whichever of the sources know it."""
    kind = "chat" if pi else KINDS[litellm["mode"]]
    price = None if abroad else (pi and pi_price(pi)) or (litellm and litellm_price(litellm))
    # The one output rate that genai-prices gives an image model may be that of its text.
    if genai and kind != "image":
        price = daily_price(lambda at: genai_price(genai.get_prices(at)), day) or price
    max_input = int(litellm.get("max_input_tokens") or 0)
    facts: Json = {"kind": kind, "window": max_input}
    if kind == "chat":
        # LiteLLM has one field for the window and the input limit. pi-ai lowers a window to stay in a price tier.
        window = max(max_input, pi.get("contextWindow", 0))
        if max_input and genai and genai.context_window:
            window = max(window, genai.context_window)
        max_output = int(pi.get("maxTokens") or litellm.get("max_output_tokens") or 0)
        facts = {
            "window": window,
            "max_input": max_input if max_input < window else 0,
            "max_output": max_output if max_output < window else 0,
        }
    facts = {name: value for name, value in (facts | {"price": price}).items() if value}
    if kind != "chat":
        return facts
    # pi-ai lists only models that call tools.
    if not (pi or litellm.get("supports_function_calling")):
        facts["tools"] = "emulated"
    if "supports_response_schema" in litellm:
        facts["structured"] = litellm["supports_response_schema"]
    facts["vision"] = "image" in pi["input"] if pi else bool(litellm.get("supports_vision"))
    facts["reasoning"] = bool(pi["reasoning"] if pi else litellm.get("supports_reasoning"))
    return facts


def purposes(facts: Json) -> list[str]:
    """What to suggest a model for, going by its kind and its price."""
    if "kind" in facts:
        return [facts["kind"]]
    if "price" not in facts:
        return []
    return ["summary", "memory", "classify"] if facts["price"].get("output", 0) <= CHEAP else ["main", "subagent"]


def provider_models(
    source: Source, litellm: Json, pi: Json, find: Callable[[str], Any], extra: Json, day: date
) -> Json:
    """A provider's current models. `pi` is its file of pi-ai's, and `find` looks an id up in genai-prices."""
    rows = {
        re.sub(f"^{source.litellm}/", "", name): row
        for name, row in litellm.items()
        if row.get("mode") in KINDS and re.fullmatch(source.litellm, row.get("litellm_provider", "?"))
    }
    served = {row["id"]: row for api in pi.values() for row in api.values() if row["type"] == "chat"}
    models = {}
    for name in rows.keys() | served.keys():
        row, genai = rows.get(name, {}), find(name)
        retired = row.get("deprecation_date", "9999") <= day.isoformat() or (genai and genai.deprecated)
        # pi-ai drops a model when it goes, and so outranks a date that was only announced.
        if re.match(source.only, name) and (name in served or not retired):
            models[name] = model_facts(row, served.get(name, {}), genai, day, source.abroad)
            if name.endswith(":free"):
                models[name]["price"] = {"input": 0, "output": 0}
    for name, facts in extra.items():
        models[name] = models.get(name, {}) | facts
    return {name: ({"purposes": p} if (p := purposes(facts)) else {}) | facts for name, facts in models.items()}


def render(models: Json) -> str:
    """JSON with one model on each line, so that a change to a model is a change to one line."""
    lines = (f"{json.dumps(name)}:{json.dumps(models[name], separators=(',', ':'))}" for name in sorted(models))
    return "{\n" + ",\n".join(lines) + "\n}\n"


def fetch(folder: Path, pattern: str, *command: str) -> Path:
    """Run a package client in `folder`, and return what it left there."""
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob(pattern))


def main() -> None:
    """Read the sources and write a file for each provider."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, help="a wheel of litellm")
    parser.add_argument("--pi-ai", type=Path, help="a tarball of @earendil-works/pi-ai, 1.0 or later")
    parser.add_argument("--genai-prices", type=Path, help="a folder with genai-prices and its dependencies installed")
    parser.add_argument(
        "--day", type=date.fromisoformat, default=datetime.now(UTC).date(), help="the day of the prices"
    )
    args = parser.parse_args()
    extra = tomllib.loads(EXTRA.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as temporary:
        folder, pip = Path(temporary), (sys.executable, "-m", "pip")
        wheel = args.litellm or fetch(folder, "litellm-*.whl", *pip, "download", "--no-deps", "litellm")
        # Without the tag, npm picks the last version that runs on the installed Node.
        tarball = args.pi_ai or fetch(folder, "*.tgz", "npm", "pack", "--silent", "@earendil-works/pi-ai@latest")
        site = args.genai_prices or fetch(folder, "site", *pip, "install", "--target", "site", "genai-prices")
        sys.path.insert(0, str(site))
        priced = importlib.import_module("genai_prices.data").providers
        with zipfile.ZipFile(wheel) as archive:
            litellm = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
        with tarfile.open(tarball) as package:
            package.extractall(folder, filter="data")
        finders = {p.id: lambda name, p=p: p.find_model(name, all_providers=priced) for p in priced}
        for provider, source in SOURCES.items():
            pi = (
                json.loads((folder / f"package/dist/providers/data/{source.pi}.json").read_bytes()) if source.pi else {}
            )
            find = finders[source.genai] if source.genai else lambda name: None
            models = provider_models(source, litellm, pi, find, extra.get(provider, {}), args.day)
            (MODELS / f"{provider}.json").write_text(render(models), encoding="utf-8", newline="\n")
            print(f"{provider}: {len(models)} models")


if __name__ == "__main__":
    main()
