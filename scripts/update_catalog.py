"""Regenerates src/segue/catalog/models from three public sources and from catalog_extra.toml.

Run `python scripts/update_catalog.py`. It gets each source with pip or npm, unless it is given a local copy.

LiteLLM and pi-ai say which models exist and what they can do. For prices, genai-prices overrides pi-ai, which
overrides LiteLLM. catalog_extra.toml overrides all three.
"""

import argparse
import functools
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

FindGenaiModel = Callable[[str], Any]
"""Looks up a model's id among one provider's models in genai-prices. It returns a `ModelInfo`, or None."""

MODELS_FOLDER = Path(__file__).parent.parent / "src/segue/catalog/models"
EXTRA_FACTS_FILE = Path(__file__).with_name("catalog_extra.toml")


class Source(NamedTuple):
    """What each source calls a provider, and which of its models to take. An empty name skips that source."""

    litellm: str = ""
    """A regular expression, because LiteLLM splits some providers by the kind of model."""
    pi: str = ""
    genai: str = ""
    only: str = ""
    """A regular expression that must match at the start of a model's id."""
    abroad: bool = False
    """Whether LiteLLM and pi-ai describe this provider's international service, whose prices are different."""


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

KINDS_BY_LITELLM_MODE = {"chat": "chat", "responses": "chat", "embedding": "embed", "image_generation": "image"}

# What each source calls the catalogue's rates.
RATE_NAMES = ("input", "output", "cache_read", "cache_write")
LITELLM_RATE_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
LITELLM_IMAGE_RATE_FIELDS = {"input": "input_cost_per_token", "output": "output_cost_per_image_token"}
PI_RATE_FIELDS = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}

LITELLM_TIER_FIELD = re.compile(r"input_cost_per_token(?P<suffix>_above_(?P<thousands>\d+)k_tokens)")
THOUSAND = 1000

TOKENS_PER_RATE = 1e6
"""The catalogue's rates are for this many tokens. LiteLLM's are for one."""

RATE_DECIMALS = 6

SAMPLE_INTERVAL = timedelta(minutes=15)
"""genai-prices is asked for the price at each such step through a day, to find the off-peak periods."""

MAX_CHEAP_OUTPUT_RATE = 3.0
"""A model whose output costs no more than this is suggested for small jobs, and not for the main conversation."""


# Prices.


def read_rates(row: Json, fields: dict[str, str], scale: float = 1, suffix: str = "") -> Json:
    """Read the rates in a source's row, under the catalogue's names.

    Args:
        row: The source's data.
        fields: The source's field for each rate.
        scale: The factor that turns the source's rates into dollars for a million tokens.
        suffix: Text that follows the name of each field.
    """
    rates = {}
    for name, field in fields.items():
        rate = row.get(field + suffix) or 0
        if rate > 0:  # The sources write zero, or less, for a rate that they do not know.
            rates[name] = round(rate * scale, RATE_DECIMALS)
    return rates


def build_price(base_rates: Json, tiers: dict[int, Json]) -> Json | None:
    """Build a price, or return None if the input rate is unknown.

    `tiers` holds rates by the number of input tokens above which they apply. A rate that a tier lacks is the base rate.
    """
    if "input" not in base_rates:
        return None
    if not tiers:
        return base_rates
    return base_rates | {"tiers": [{"above": above} | base_rates | tiers[above] for above in sorted(tiers)]}


def read_litellm_price(row: Json) -> Json | None:
    """Read the price in a row of LiteLLM's. Its tiers are either a list of ranges, or fields with a suffix."""
    if row["mode"] == "image_generation":
        return read_litellm_image_price(row)
    if ranges := row.get("tiered_pricing"):
        tiers = {int(tier["range"][0]): read_rates(tier, LITELLM_RATE_FIELDS, TOKENS_PER_RATE) for tier in ranges}
        base_rates = tiers.pop(min(tiers))
        return build_price(base_rates, tiers)
    tiers = {}
    for field in row:
        if match := LITELLM_TIER_FIELD.fullmatch(field):
            above = int(match["thousands"]) * THOUSAND
            tiers[above] = read_rates(row, LITELLM_RATE_FIELDS, TOKENS_PER_RATE, match["suffix"])
    return build_price(read_rates(row, LITELLM_RATE_FIELDS, TOKENS_PER_RATE), tiers)


def read_litellm_image_price(row: Json) -> Json | None:
    """Read the price of an image model, which is either by the token or for each image."""
    token_rates = read_rates(row, LITELLM_IMAGE_RATE_FIELDS, TOKENS_PER_RATE)
    if "input" in token_rates and "output" in token_rates:
        return token_rates
    price_per_image = row.get("output_cost_per_image") or row.get("input_cost_per_image")
    if price_per_image:
        return {"input": 0, "image": price_per_image}
    return None


def read_pi_price(row: Json) -> Json | None:
    """Read the price in a row of pi-ai's."""
    cost = row["cost"]
    tiers = {tier["inputTokensAbove"]: read_rates(tier, PI_RATE_FIELDS) for tier in cost.get("tiers", [])}
    return build_price(read_rates(cost, PI_RATE_FIELDS), tiers)


def read_genai_price(model_price: Any) -> Json | None:
    """Read a `ModelPrice` of genai-prices. Each of its rates is a number, or has a `base` and `tiers` of its own."""
    base_rates = {}
    changes_by_start: dict[int, Json] = {}
    for name in RATE_NAMES:
        rate = getattr(model_price, f"{name}_mtok", None)
        if rate is None:
            continue
        base_rates[name] = float(getattr(rate, "base", rate))
        for tier in getattr(rate, "tiers", []):
            changes_by_start.setdefault(tier.start, {})[name] = float(tier.price)

    # A rate that does not change at a tier stays as it was in the tier below.
    tiers = {}
    rates = base_rates
    for start in sorted(changes_by_start):
        rates = rates | changes_by_start[start]
        tiers[start] = rates
    return build_price(base_rates, tiers)


def find_daily_price(get_price_at: Callable[[datetime], Json | None], day: date) -> Json | None:
    """Find the highest price of a day. Each period that has another price becomes one of its off-peak periods."""
    midnight = datetime(day.year, day.month, day.day, tzinfo=UTC)
    sample_count = timedelta(days=1) // SAMPLE_INTERVAL
    sample_times = [midnight + index * SAMPLE_INTERVAL for index in range(sample_count)]
    periods = [(price, list(times)) for price, times in groupby(sample_times, get_price_at) if price]
    if not periods:
        return None

    peak_price = max((price for price, _ in periods), key=lambda price: price["input"])
    off_peak = []
    for price, times in periods:
        if price != peak_price:
            period = {"start": f"{times[0]:%H:%M}", "end": f"{times[-1] + SAMPLE_INTERVAL:%H:%M}"}
            off_peak.append(period | {name: price[name] for name in RATE_NAMES if name in price})
    if not off_peak:
        return peak_price
    return peak_price | {"off_peak": off_peak}


# The facts of one model.


class ModelSources(NamedTuple):
    """What each source says about one model. A source that does not know the model gives an empty dict or None."""

    litellm: Json
    pi: Json
    genai: Any

    @property
    def kind(self) -> str:
        """The model's kind. Only chat models are taken from pi-ai."""
        return "chat" if self.pi else KINDS_BY_LITELLM_MODE[self.litellm["mode"]]


def build_model_facts(model: ModelSources, day: date, abroad: bool) -> Json:
    """Build one model's facts from the sources that know it."""
    max_input = int(model.litellm.get("max_input_tokens") or 0)
    price = choose_price(model, day, abroad)
    if model.kind != "chat":
        return drop_unknown({"kind": model.kind, "window": max_input, "price": price})
    return drop_unknown(find_chat_limits(model, max_input) | {"price": price}) | find_chat_abilities(model)


def drop_unknown(facts: Json) -> Json:
    """Leave out the facts that are 0 or None."""
    return {name: value for name, value in facts.items() if value}


def choose_price(model: ModelSources, day: date, abroad: bool) -> Json | None:
    """Take a model's price from the best source that has one."""
    # genai-prices gives an image model only one output rate, which may be the rate for its text.
    if model.genai and model.kind != "image":
        price = find_daily_price(lambda time: read_genai_price(model.genai.get_prices(time)), day)
        if price:
            return price
    if abroad:
        return None
    price = read_pi_price(model.pi) if model.pi else None
    if price is None and model.litellm:
        price = read_litellm_price(model.litellm)
    return price


def find_chat_limits(model: ModelSources, max_input: int) -> Json:
    """Find a chat model's window, and its limits on input and output where they are lower. 0 stands for unknown."""
    # The largest figure is the real window. LiteLLM has one field for both the window and the input limit, and pi-ai
    # lowers a window to stay within a price tier.
    window = max(max_input, model.pi.get("contextWindow", 0))
    if max_input and model.genai and model.genai.context_window:
        window = max(window, model.genai.context_window)
    max_output = int(model.pi.get("maxTokens") or model.litellm.get("max_output_tokens") or 0)
    return {
        "window": window,
        "max_input": max_input if max_input < window else 0,
        "max_output": max_output if max_output < window else 0,
    }


def find_chat_abilities(model: ModelSources) -> Json:
    """Find whether a chat model calls tools, follows a schema, reads images and reasons."""
    facts: Json = {}
    # pi-ai lists only models that call tools.
    if not model.pi and not model.litellm.get("supports_function_calling"):
        facts["tools"] = "emulated"
    if "supports_response_schema" in model.litellm:
        facts["structured"] = model.litellm["supports_response_schema"]
    if model.pi:
        facts["vision"] = "image" in model.pi["input"]
        facts["reasoning"] = bool(model.pi["reasoning"])
    else:
        facts["vision"] = bool(model.litellm.get("supports_vision"))
        facts["reasoning"] = bool(model.litellm.get("supports_reasoning"))
    return facts


def is_retired(model: ModelSources, day: date) -> bool:
    """Tell whether the provider no longer serves a model."""
    if model.pi:
        return False  # pi-ai drops a model when it really goes, which is surer than a date that was only announced.
    if model.genai and model.genai.deprecated:
        return True
    end_date = model.litellm.get("deprecation_date")
    return end_date is not None and end_date <= day.isoformat()


def add_purposes(facts: Json) -> Json:
    """Return a model's facts with the purposes to suggest it for, which follow from its kind and its price."""
    if "kind" in facts:
        purposes = [facts["kind"]]
    elif "price" not in facts:
        return facts
    elif facts["price"].get("output", 0) <= MAX_CHEAP_OUTPUT_RATE:
        purposes = ["summary", "memory", "classify"]
    else:
        purposes = ["main", "subagent"]
    return {"purposes": purposes} | facts


# The models of one provider.


def build_provider_models(
    source: Source, litellm: Json, pi_file: Json, find_genai_model: FindGenaiModel, extra_facts: Json, day: date
) -> Json:
    """Build the facts of a provider's current models, by id.

    Args:
        source: What the sources call the provider.
        litellm: LiteLLM's table, for all providers.
        pi_file: pi-ai's file for this provider.
        find_genai_model: Looks up one of this provider's models in genai-prices.
        extra_facts: This provider's part of catalog_extra.toml.
        day: The day for which prices are taken, and by which a model counts as retired.
    """
    litellm_rows = select_litellm_rows(litellm, source.litellm)
    pi_rows = {row["id"]: row for rows in pi_file.values() for row in rows.values() if row["type"] == "chat"}
    models = {}
    for name in litellm_rows.keys() | pi_rows.keys():
        model = ModelSources(litellm_rows.get(name, {}), pi_rows.get(name, {}), find_genai_model(name))
        if not re.match(source.only, name) or is_retired(model, day):
            continue
        models[name] = build_model_facts(model, day, source.abroad)
        if name.endswith(":free"):
            models[name]["price"] = {"input": 0, "output": 0}
    for name, facts in extra_facts.items():
        models[name] = models.get(name, {}) | facts
    return {name: add_purposes(facts) for name, facts in models.items()}


def select_litellm_rows(litellm: Json, provider_pattern: str) -> Json:
    """Select one provider's rows of the kinds that Segue can call, by the model's id without a provider prefix."""
    rows = {}
    for name, row in litellm.items():
        is_known_kind = row.get("mode") in KINDS_BY_LITELLM_MODE
        if is_known_kind and re.fullmatch(provider_pattern, row.get("litellm_provider", "?")):
            rows[re.sub(f"^{provider_pattern}/", "", name)] = row
    return rows


def render_models(models: Json) -> str:
    """Write JSON with one model on each line, so that a change to a model is a change to one line."""
    lines = [f"{json.dumps(name)}:{json.dumps(models[name], separators=(',', ':'))}" for name in sorted(models)]
    return "{\n" + ",\n".join(lines) + "\n}\n"


# Getting the sources.


def download(folder: Path, result_pattern: str, *command: str) -> Path:
    """Run a package client in `folder`, and return the file or folder that it left there."""
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob(result_pattern))


def load_litellm(wheel: Path | None, folder: Path) -> Json:
    """Read LiteLLM's table of models from its wheel. Without a wheel, download one into `folder`."""
    if wheel is None:
        wheel = download(folder, "litellm-*.whl", sys.executable, "-m", "pip", "download", "--no-deps", "litellm")
    with zipfile.ZipFile(wheel) as archive:
        return json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))


def unpack_pi(tarball: Path | None, folder: Path) -> Path:
    """Unpack pi-ai into `folder`, and return where its providers' files are. Without a tarball, download one."""
    if tarball is None:
        # Without the tag, npm picks the last version that runs on the installed Node.
        tarball = download(folder, "*.tgz", "npm", "pack", "--silent", "@earendil-works/pi-ai@latest")
    with tarfile.open(tarball) as package:
        package.extractall(folder, filter="data")
    return folder / "package/dist/providers/data"


def load_genai_prices(site: Path | None, folder: Path) -> dict[str, FindGenaiModel]:
    """Import genai-prices from `site`, and return a look-up for each provider. Without a site, install it first."""
    if site is None:
        site = download(folder, "site", sys.executable, "-m", "pip", "install", "--target", "site", "genai-prices")
    sys.path.insert(0, str(site))
    providers = importlib.import_module("genai_prices.data").providers
    return {provider.id: functools.partial(provider.find_model, all_providers=providers) for provider in providers}


def find_no_model(name: str) -> None:
    """Stand in for the look-up of a provider that genai-prices does not have."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, help="a wheel of litellm")
    parser.add_argument("--pi-ai", type=Path, help="a tarball of @earendil-works/pi-ai, 1.0 or later")
    parser.add_argument("--genai-prices", type=Path, help="a folder with genai-prices and its dependencies installed")
    today = datetime.now(UTC).date()
    parser.add_argument("--day", type=date.fromisoformat, default=today, help="the day of the prices")
    return parser.parse_args()


def main() -> None:
    """Read the sources, and write a file of models for each provider."""
    arguments = parse_arguments()
    extra_facts = tomllib.loads(EXTRA_FACTS_FILE.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        litellm = load_litellm(arguments.litellm, folder)
        pi_folder = unpack_pi(arguments.pi_ai, folder)
        genai_lookups = load_genai_prices(arguments.genai_prices, folder)
        for provider, source in SOURCES.items():
            pi_file = json.loads((pi_folder / f"{source.pi}.json").read_bytes()) if source.pi else {}
            find_genai_model = genai_lookups[source.genai] if source.genai else find_no_model
            provider_extras = extra_facts.get(provider, {})
            models = build_provider_models(source, litellm, pi_file, find_genai_model, provider_extras, arguments.day)
            (MODELS_FOLDER / f"{provider}.json").write_text(render_models(models), encoding="utf-8", newline="\n")
            print(f"{provider}: {len(models)} models")


if __name__ == "__main__":
    main()
