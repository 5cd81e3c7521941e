"""The script that makes the catalogue's lists of models from public sources."""

import json
from datetime import date
from types import SimpleNamespace

from scripts.update_catalog import Source, build_provider_models, find_daily_price, read_genai_price, render_models

DAY = date(2027, 1, 2)
SOURCE = Source("acme", "acme", "acme")


def litellm(**fields):
    return {"litellm_provider": "acme", "mode": "chat", "supports_function_calling": True} | fields


def pi(name="m", **fields):
    row = {"id": name, "type": "chat", "input": ["text"], "reasoning": False, "cost": {}} | fields
    return {"openai-completions": {f"chat:{name}": row}}


def genai(window=None, deprecated=None, **rates):
    prices = SimpleNamespace(**rates)
    return SimpleNamespace(context_window=window, deprecated=deprecated, get_prices=lambda at: prices)


def merge(rows=None, pi_file=None, genai_models=None, extra=None, source=SOURCE):
    return build_provider_models(source, rows or {}, pi_file or {}, (genai_models or {}).get, extra or {}, DAY)


def test_genai_prices_outranks_pi_which_outranks_litellm():
    rows, pi_file = {"acme/m": litellm(input_cost_per_token=1e-6)}, pi(cost={"input": 2})
    assert merge(rows)["m"]["price"] == {"input": 1}
    assert merge(rows, pi_file)["m"]["price"] == {"input": 2}
    assert merge(rows, pi_file, {"m": genai(input_mtok=3)})["m"]["price"] == {"input": 3}


def test_a_zero_or_negative_price_is_unknown_unless_the_model_is_called_free():
    assert "price" not in merge({"m": litellm(input_cost_per_token=0)}, pi(cost={"input": -1}))["m"]
    assert merge(pi_file=pi("m:free"))["m:free"]["price"] == {"input": 0, "output": 0}


def test_a_price_from_abroad_is_not_borrowed():
    assert "price" not in merge(pi_file=pi(cost={"input": 2}), source=SOURCE._replace(abroad=True))["m"]


def test_an_input_limit_is_told_from_the_window():
    rows = {"m": litellm(max_input_tokens=900, max_output_tokens=100)}
    model = merge(rows, pi(contextWindow=250), {"m": genai(window=1000)})["m"]
    assert (model["window"], model["max_input"], model["max_output"]) == (1000, 900, 100)
    assert "max_input" not in merge(rows)["m"]


def test_retired_foreign_and_unwanted_models_are_left_out():
    rows = {
        "gone": litellm(deprecation_date="2027-01-02"),
        "going": litellm(deprecation_date="2027-01-03"),
        "reprieved": litellm(deprecation_date="2026-01-01"),
        "flagged": litellm(),
        "speech": litellm(mode="audio_speech"),
        "foreign": litellm(litellm_provider="other"),
        "ft:tuned": litellm(),
    }
    models = merge(rows, pi("reprieved"), {"flagged": genai(deprecated=True)}, source=SOURCE._replace(only="(?!ft:)"))
    assert models.keys() == {"going", "reprieved"}


def test_a_model_without_tools_has_them_emulated():
    models = merge({"old": litellm(supports_function_calling=False), "new": litellm()})
    assert [models[name].get("tools") for name in ("old", "new")] == ["emulated", None]


def test_every_spelling_of_tiers_gives_the_same_price():
    base = {"input_cost_per_token": 1e-6, "output_cost_per_token": 4e-6}
    suffixed = litellm(**base, input_cost_per_token_above_200k_tokens=2e-6)
    ranged = litellm(tiered_pricing=[base | {"range": [0, 2e5]}, {"input_cost_per_token": 2e-6, "range": [2e5, 1e6]}])
    listed = pi(cost={"input": 1, "output": 4, "tiers": [{"inputTokensAbove": 200_000, "input": 2}]})
    stepped = SimpleNamespace(base=1, tiers=[SimpleNamespace(start=200_000, price=2)])
    prices = [model["price"] for model in merge({"a": suffixed, "b": ranged}, listed).values()]
    prices.append(read_genai_price(SimpleNamespace(input_mtok=stepped, output_mtok=4)))
    assert prices == [{"input": 1, "output": 4, "tiers": [{"above": 200_000, "input": 2, "output": 4}]}] * 4


def test_the_cheaper_hours_become_off_peak_spans():
    assert find_daily_price(lambda at: {"input": 2 if 1 <= at.hour < 10 else 1}, DAY) == {
        "input": 2,
        "off_peak": [{"start": "00:00", "end": "01:00", "input": 1}, {"start": "10:00", "end": "00:00", "input": 1}],
    }


def test_images_are_genai_models_by_the_token_or_each():
    rows = {
        "token": litellm(mode="image_generation", input_cost_per_token=5e-6, output_cost_per_image_token=3e-5),
        "each": litellm(mode="image_generation", output_cost_per_image=0.03),
    }
    models = merge(rows, genai_models={"token": genai(input_mtok=5, output_mtok=3)})
    assert models["token"] == {"kind": "image", "purposes": ["image"], "price": {"input": 5, "output": 30}}
    assert models["each"]["price"] == {"input": 0, "image": 0.03}


def test_written_facts_replace_single_fields_and_add_models():
    models = merge({"m": litellm(max_input_tokens=10, supports_vision=True)}, extra={"m": {"window": 20}, "n": {}})
    assert (models["m"]["window"], models["m"]["vision"], models["n"]) == (20, True, {})


def test_each_model_has_a_line_in_order():
    models = {"b": {"window": 2}, "a": {"window": 1}}
    assert render_models(models).splitlines() == ["{", '"a":{"window":1},', '"b":{"window":2}', "}"]
    assert json.loads(render_models(models)) == models
