"""The catalogue's data files fit their schema, and agree with each other."""

import json
import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from segue.catalog import facts
from segue.catalog.entries import Entry
from segue.catalog.facts import Facts

ROOT = Path(facts.__file__).parent
PROVIDERS = {path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(ROOT.glob("providers/*.toml"))}
FORMATS = {path.stem: tomllib.loads(path.read_text("utf-8")) for path in sorted(ROOT.glob("formats/*.toml"))}
MODELS = {path.stem: json.loads(path.read_bytes()) for path in sorted(ROOT.glob("models/*.json"))}


def read_entry(name):
    own = PROVIDERS[name]
    return msgspec.convert(PROVIDERS.get(own.get("like"), {}) | own, Entry)


def get_listed_models(name):
    return MODELS.get(name) or MODELS.get(read_entry(name).like, {})


@pytest.mark.parametrize("table", (PROVIDERS | FORMATS).values(), ids=PROVIDERS | FORMATS)
def test_a_written_file_fits_the_schema(table):
    entry = msgspec.convert({key: table[key] for key in table if key != "borrow"}, Entry)
    for pattern in (rule.match for rule in (*entry.families, *entry.errors)):
        re.compile(pattern)
    for layer in (entry.defaults, *(family.facts for family in entry.families)):
        assert re.fullmatch(msgspec.convert(layer, Facts).call_id, "abcDEF123")


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_holds_only_facts(name):
    assert FORMATS[name].keys() <= {"defaults", "families", "borrow"}
    assert FORMATS[name].get("borrow", {"api": name})["api"] in FORMATS


@pytest.mark.parametrize("name", MODELS)
def test_listed_models_fit_the_schema_and_have_sane_limits(name):
    assert name in PROVIDERS
    for model in msgspec.convert(MODELS[name], dict[str, Facts]).values():
        for limit in filter(None, (model.max_input, model.max_output)):
            assert limit < model.window


@pytest.mark.parametrize("name", MODELS)
def test_only_a_free_model_costs_nothing(name):
    for model, model_facts in msgspec.convert(MODELS[name], dict[str, Facts]).items():
        if model_facts.price:
            assert bool(
                model_facts.price.input or model_facts.price.output or model_facts.price.image
            ) != model.endswith(":free"), model


@pytest.mark.parametrize("name", [name for name in PROVIDERS if not read_entry(name).key_optional])
def test_a_hosted_provider_lists_its_default_and_cheap_models(name):
    provider = read_entry(name)
    assert provider.base_url.startswith("https://")
    assert provider.key_env or provider.finds_credentials
    chosen = [
        msgspec.convert(get_listed_models(name)[model], Facts)
        for model in (provider.default_model, provider.cheap_model)
    ]
    assert all(model.kind == "chat" and model.tools == "native" and model.window for model in chosen)
    default, cheap = (model.price for model in chosen)
    if default and cheap:
        assert cheap.input <= default.input


@pytest.mark.parametrize("name", [name for name in PROVIDERS if read_entry(name).image_model])
def test_a_default_image_model_is_listed_with_its_price(name):
    model = msgspec.convert(get_listed_models(name)[read_entry(name).image_model], Facts)
    assert model.kind == "image" and model.price


@pytest.mark.parametrize(
    "name", [name for name in PROVIDERS if read_entry(name).embed_model and get_listed_models(name)]
)
def test_a_default_embedding_model_is_get_listed_models(name):
    assert get_listed_models(name)[read_entry(name).embed_model]["kind"] == "embed"


def test_a_key_variable_chooses_at_most_one_provider():
    variables = [variable for name in PROVIDERS if read_entry(name).implicit for variable in read_entry(name).key_env]
    assert len(variables) == len(set(variables))
    assert "HF_TOKEN" not in variables
