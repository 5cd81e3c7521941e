"""`client.image` and `segue image`. The official SDKs' types make the responses and judge the requests."""

import base64
import json
import subprocess
import sys

import pytest
from google.genai import types
from openai.types import ImagesResponse
from openai.types.image_generate_params import ImageGenerateParamsNonStreaming
from pydantic import TypeAdapter

import segue
from tests.endpoints import PNG
from tests.upstream import fail, whole

OPENAI, GEMINI, JPEG = "openai/gpt-image-2.6-flare", "gemini/gemini-3.1-flash-image", b"\xff\xd8\xff\xe0"


def openai_pictures(seen, data=PNG):
    asked = TypeAdapter(ImageGenerateParamsNonStreaming).validate_python(seen.body)
    assert asked == seen.body and 1 <= asked["n"] <= 10 and seen.path == "/images/generations"
    usage = {"input_tokens": 10, "output_tokens": 1000 * asked["n"], "total_tokens": 10 + 1000 * asked["n"]}
    usage["input_tokens_details"] = {"image_tokens": 0, "text_tokens": 10}
    pictures = [{"b64_json": base64.b64encode(data).decode()}] * asked["n"]
    return whole(ImagesResponse.model_validate({"created": 1, "data": pictures, "usage": usage}).to_dict())


def gemini(*parts, finish="STOP", **fields):
    candidates = [types.Candidate(content=types.Content(parts=list(parts)), finish_reason=finish)] if finish else None
    usage = {"prompt_token_count": 10, "candidates_token_count": 1000 * len(parts)}
    body = types.GenerateContentResponse(candidates=candidates, usage_metadata=usage, **fields)
    return whole(body.model_dump(mode="json", by_alias=True, exclude_none=True))


PICTURE = types.Part.from_bytes(data=PNG, mime_type="image/png")


@pytest.fixture
def studio(upstream, connect):
    routes = {"either": {"model": OPENAI, "fallbacks": [GEMINI]}}
    providers = {name: {"base_url": upstream.url, "api_key": "key-dummy"} for name in ("openai", "gemini", "xai")}
    return connect(providers=providers, routes=routes, retry={"attempts": 2})


def test_a_batch_larger_than_one_request_is_whole_and_priced(studio, upstream):
    upstream.will(openai_pictures)
    reply = studio.image("A cat", n=12, size="1536x1024", extra={"openai": {"quality": "low"}})
    assert reply.images == [segue.Image(PNG, "image/png")] * 12 and (reply.model, reply.stop) == (OPENAI, "stop")
    assert [(s.body["n"], s.body["size"], s.body["quality"]) for s in upstream.seen] == [
        (n, "1536x1024", "low") for n in (10, 2)
    ]
    assert reply.cost == pytest.approx((20 * 5 + 12_000 * 30) / 1e6) and reply.attempts[0].purpose == "image"


def test_a_price_by_the_picture_is_used_and_the_format_is_seen(studio, upstream):
    upstream.will(lambda seen: openai_pictures(seen, JPEG))
    reply = studio.image("A cat", n=3, model="xai/grok-imagine-image")
    assert reply.cost == pytest.approx(0.06) and reply.images[0].media_type == "image/jpeg"
    assert upstream.seen[0].body["response_format"] == "b64_json"


def test_gemini_makes_one_picture_a_request_in_the_nearest_shape(studio, upstream):
    upstream.will(gemini(PICTURE))
    reply = studio.image("A cat", n=2, size="2560x1440", model=GEMINI)
    config = types.GenerateContentConfig.model_validate(upstream.seen[1].body["generationConfig"])
    assert (config.image_config.aspect_ratio, config.image_config.image_size) == ("16:9", "2K")
    assert [image.data for image in reply.images] == [PNG] * 2 and [c.kind for c in reply.changes] == ["parameter"]
    assert reply.cost == pytest.approx((20 * 0.5 + 2000 * 60) / 1e6)


@pytest.mark.parametrize(
    ("model", "response", "raw"),
    [
        (OPENAI, fail(400, "Rejected by the safety system", "moderation_blocked"), "moderation_blocked"),
        (GEMINI, gemini(finish="IMAGE_SAFETY"), "IMAGE_SAFETY"),
        (GEMINI, gemini(finish=None, prompt_feedback={"block_reason": "PROHIBITED_CONTENT"}), "PROHIBITED_CONTENT"),
    ],
)
def test_a_refusal_is_a_reply_and_is_not_asked_again(model, response, raw, studio, upstream):
    upstream.will(response)
    reply = studio.image("A cat", n=3, model=model)
    assert (reply.stop, reply.raw_stop, reply.images, len(upstream.seen)) == ("content_filter", raw, [], 1)


@pytest.mark.parametrize("model", [OPENAI, GEMINI])
def test_any_other_bad_request_is_an_error(model, studio, upstream):
    upstream.will(fail(400, "Unknown parameter: moderation"))
    with pytest.raises(segue.BadRequestError):
        studio.image("A cat", model=model)


def test_words_in_place_of_a_picture_are_reported(studio, upstream):
    upstream.will(gemini(types.Part(text="Which cat?")))
    reply = studio.image("A cat", model=GEMINI)
    assert (reply.text, [str(change) for change in reply.changes]) == ("Which cat?", ["made 0 of 1 pictures"])


def test_a_fallback_in_another_format_stands_in_and_paid_pictures_are_kept(studio, upstream):
    upstream.will(fail(401), gemini(PICTURE), fail(400, "It broke"))
    reply = studio.image("A cat", n=2, model="either")
    assert (len(reply.images), reply.model, reply.stop, len(reply.attempts)) == (1, GEMINI, "other", 3)
    assert "It broke" in str(reply.changes) and reply.changes[0].kind == "fallback" and reply.cost > 0


def test_pictures_use_up_a_budget(upstream, connect):
    client = connect(upstream.config(providers={"xai": {}}, budgets=[{"usd": 0.05, "per": "day"}]))
    upstream.will(openai_pictures)
    client.image("A cat", n=3, model="xai/grok-imagine-image")
    with pytest.raises(segue.BudgetError):
        client.image("A cat", model="xai/grok-imagine-image")
    assert len(upstream.seen) == 1


def test_a_chat_reply_holds_its_pictures(studio, upstream):
    upstream.will(gemini(types.Part(text="Here."), PICTURE))
    assert [image.data for image in studio.chat("Draw a cat", model=GEMINI).images] == [PNG]


@pytest.mark.parametrize("given", [{"prompt": " "}, {"n": 0}, {"n": 101}, {"size": "large"}, {"size": "0x9"}])
def test_a_bad_order_is_refused(given, studio):
    with pytest.raises(segue.InputError):
        studio.image(**{"prompt": "A cat"} | given)


def test_the_command_saves_pictures_and_overwrites_nothing(upstream, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "segue", "--config", "c.yaml", "image", "A cat", "-m", OPENAI, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "c.yaml").write_text(json.dumps(upstream.config(providers={"openai": {}}, store="memory://")))
    (tmp_path / "cat.png").write_text("mine")
    upstream.will(openai_pictures, fail(400, "Not allowed", "moderation_blocked"))
    done = run("-n", "2", "-o", "cat.png")
    assert (done.returncode, done.stdout.split()) == (0, ["cat-2.png", "cat-3.png"]), done.stderr
    assert (tmp_path / "cat.png").read_text() == "mine" and (tmp_path / "cat-3.png").read_bytes() == PNG
    assert (refused := run()).returncode == 1 and "refused" in refused.stderr
    assert run("-o", "absent/cat.png").returncode == 1 and len(upstream.seen) == 2
