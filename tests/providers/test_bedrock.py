"""Bedrock, with botocore as the judge of requests, signatures and frames."""

import base64
import itertools
import json
import random
import re
import struct
import zlib

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.eventstream import EventStreamBuffer
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import validate_parameters

import segue
from segue import File, Image, Message, ToolCall, ToolResult
from segue.wire.bedrock_converse.frames import AwsEventFramer
from tests.conftest import recordings
from tests.endpoints import MODELS, PNG, config
from tests.upstream import KEY, Response, whole

CLAUDE, OLDER = "bedrock/global.anthropic.claude-sonnet-5-5", "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"
TARGETS = [CLAUDE, OLDER, "bedrock/us.amazon.nova-2-lite-v1:0", "bedrock/us.mistral.pixtral-large-2502-v1:0"]
LOOKUP = segue.Tool("lookup", "", {"type": "object", "properties": {"query": {"type": "string"}}})
PAIR = {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "secret-example", "region": "eu-west-1"}
SHAPE = (
    ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2")).operation_model("Converse").input_shape
)


def answer(*content, stop="end_turn"):
    message = {"role": "assistant", "content": list(content) or [{"text": "ok"}]}
    return whole({"output": {"message": message}, "stopReason": stop, "usage": {"inputTokens": 9, "outputTokens": 2}})


def frame(payload, **headers):
    named = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    head = b"\x01n\x04\0\0\0\7" + b"".join(bytes([len(n)]) + n + b"\7" + len(v).to_bytes(2) + v for n, v in named)
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    data = prelude + zlib.crc32(prelude).to_bytes(4) + head + body
    return data + zlib.crc32(data).to_bytes(4)


def valid(seen):
    """The body, once it has passed botocore's validation and the rules that the service adds to it."""
    body = seen.body
    validate_parameters(body | {"modelId": "m"}, SHAPE)
    roles = [turn["role"] for turn in body["messages"]]
    assert roles == (["user", "assistant"] * len(roles))[: len(roles)]
    asked = []
    for turn in body["messages"]:
        blocks = turn["content"]
        assert blocks and all(block["text"].strip() for block in blocks if "text" in block)
        assert [block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block] == asked
        asked = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
        assert all(re.fullmatch("[a-zA-Z0-9_.:-]{1,64}", id) for id in asked)
        assert "toolConfig" in body or not asked
    return body


@pytest.fixture
def bedrock(upstream, connect):
    upstream.will(answer())
    return connect(providers={"bedrock": {"base_url": upstream.url, "api_key": KEY}}, retry={"attempts": 1})


@pytest.mark.parametrize("source", MODELS)
def test_a_history_from_any_format_makes_a_valid_request(source, referee, upstream, connect):
    settings, image = config(referee), Image(PNG, "image/png")
    settings["providers"]["bedrock"] = {"base_url": upstream.url, "api_key": KEY}
    client, history = connect(settings), [Message.of("user", "[parallel]", image)]
    reply = client.chat(history, model=source, tools=[LOOKUP], reasoning="high")
    assert reply.tool_calls
    history += [reply.message, *(ToolResult(call.id, ["Found.", image]) for call in reply.tool_calls)]
    ended = [*history, client.chat(history, model=source, tools=[LOOKUP], reasoning="high").message, "And now?"]
    upstream.will(answer())
    choices = [
        {},
        {"tools": [LOOKUP]},
        {"tools": [LOOKUP], "tool_choice": "none"},
        {"tools": [LOOKUP], "tool_choice": "lookup"},
    ]
    for model, messages, tools in itertools.product(TARGETS, (history, ended), choices):
        client.chat(messages, model=model, system="Be brief.", reasoning="low", cache=True, stop="END", **tools)
        assert "Found." in json.dumps(valid(upstream.seen[-1]))
        assert b"reasoningContent" not in upstream.seen[-1].raw


def test_a_history_from_ollama_makes_a_valid_request(upstream, connect):
    client = connect(upstream.config(providers={"bedrock": {}, "ollama": {"discover": False}}))
    message = {"thinking": "Hm.", "tool_calls": [{"function": {"name": "lookup", "arguments": {}}}]}
    upstream.will(whole({"message": message, "done": True}), answer())
    reply = client.chat("Hello", model="ollama/m", tools=[LOOKUP])
    client.chat(["Hello", reply.message, ToolResult(reply.tool_calls[0].id, "")], model=CLAUDE, tools=[LOOKUP])
    assert [list(block) for block in valid(upstream.seen[-1])["messages"][1]["content"]] == [["toolUse"]]


def test_every_recorded_reply_can_be_sent_back(bedrock, upstream):
    records = [record for record in recordings("bedrock-converse") if "error" not in record["expect"]]
    for record in records:
        body = base64.b64decode(record["body"]) if record["stream"] else record["body"].encode()
        upstream.will(Response([body], 200, record["headers"]), answer())
        with bedrock.stream("Hello", model=OLDER, tools=[LOOKUP]) as stream:
            list(stream)
        results = [ToolResult(call.id, "Done") for call in stream.reply.tool_calls]
        bedrock.chat(["Hello", stream.reply.message, *results, "Go on."], model=OLDER, tools=[LOOKUP])
        validate_parameters(upstream.seen[-1].body | {"modelId": "m"}, SHAPE)
    assert len(records) > 100


def test_signed_reasoning_goes_back_unchanged_and_the_prompt_is_marked_for_the_cache(bedrock, upstream):
    content = [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": "c2VjcmV0"}},
        {"toolUse": {"toolUseId": "tooluse_1", "name": "lookup", "input": {"query": "q"}}},
    ]
    upstream.will(answer(*content, stop="tool_use"), answer())
    session = bedrock.session(model=CLAUDE, system="Be brief.", tools=[LOOKUP], reasoning="high", temperature=0.5)
    session.send("Hello")
    reply = session.send([ToolResult("tooluse_1", "Found.")])
    body, mark = valid(upstream.seen[-1]), {"cachePoint": {"type": "default"}}
    assert body["messages"][1]["content"] == content
    assert body["system"][-1] == body["messages"][-1]["content"][-1] == mark
    assert body["additionalModelRequestFields"]["output_config"] == {"effort": "high"}
    assert "temperature" not in body["inferenceConfig"] and reply.cost == pytest.approx((9 * 2 + 2 * 10) / 1e6)


def test_claude_has_the_same_habits_by_any_of_its_ids(connect):
    facts = connect().runtime.snapshot.providers.facts
    for id in ("anthropic.{}-v1:0", "us.anthropic.{}", "arn:aws:bedrock:us-east-1:1:inference-profile/eu.anthropic.{}"):
        for model in ("claude-sonnet-5-6", "claude-opus-4-6", "claude-haiku-4-5-20251001"):
            here, there = facts("bedrock", id.format(model)), facts("anthropic", model)
            for name in ("efforts", "refuses", "binds_thinking", "thinking_budget", "prefill", "cache_marks"):
                assert getattr(here, name) == getattr(there, name), (id, model, name)


def test_documents_get_names_of_their_own_and_a_schema_is_enforced(bedrock, upstream):
    upstream.will(answer({"text": '{"n":1}'}))
    pdf, schema = (
        File(b"%PDF\0", "application/pdf", name="a.b.pdf"),
        {"type": "object", "properties": {"n": {"type": "integer"}}},
    )
    history = [pdf, Message.of("assistant", ToolCall("a", "lookup", {})), ToolResult("a", [pdf], is_error=True)]
    assert bedrock.chat(history, model=OLDER, output=schema).output == {"n": 1}
    assert "textFormat" in valid(upstream.seen[-1])["outputConfig"]
    assert re.findall(rb'"name":"(Document \d)"', upstream.seen[-1].raw) == [b"Document 1", b"Document 2"]


@pytest.mark.parametrize("model", [OLDER, "bedrock/arn:aws:bedrock:eu-west-1:1:application-inference-profile/x"])
def test_the_signature_holds_for_what_arrives(model, upstream, connect, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "gives-way-to-the-config")
    upstream.will(answer())
    client = connect(providers={"bedrock": {"base_url": upstream.url, "cloud": PAIR | {"session_token": "session"}}})
    client.chat("Hello 海", model=model)
    seen = upstream.seen[0]
    names, signature = re.search("SignedHeaders=(.*), Signature=(.*)", seen.headers["authorization"]).groups()
    request = AWSRequest("POST", upstream.url + seen.path, {n: seen.headers[n] for n in names.split(";")}, seen.raw)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    judge = SigV4Auth(Credentials("AKIDEXAMPLE", "secret-example"), "bedrock", "eu-west-1")
    assert signature == judge.signature(judge.string_to_sign(request, judge.canonical_request(request)), request)
    assert seen.headers["x-amz-security-token"] == "session" and seen.path.count("/") == 3
    assert "secret-example" not in repr(client.config)


def test_the_region_makes_the_address_or_is_asked_for(connect, monkeypatch):
    def target(**cloud):
        client = connect(providers={"bedrock": {"api_key": KEY, "cloud": cloud}}, routes={"r": CLAUDE})
        return client.runtime.snapshot.router.routes.list_targets()[0]

    assert target(region="eu-west-1").endpoint.base_url == "https://bedrock-runtime.eu-west-1.amazonaws.com"
    for cloud, said in (({}, "Set AWS_REGION"), ({"region": "eu west"}, "is not a region")):
        with pytest.raises(segue.ConfigError, match=said):
            target(**cloud).resolve_endpoint()


TEXT = frame({"contentBlockIndex": 0, "delta": {"text": "海"}}, event_type="contentBlockDelta")


@pytest.mark.parametrize(
    ("data", "outcome"),
    [
        (frame({"message": "Slow down"}, exception_type="throttlingException"), "rate_limit"),
        (frame({"message": "Input is too long"}, exception_type="validationException"), "context_length"),
        (frame({}, error_code="InternalFailure", error_message="It broke"), "server"),
        (frame({"stopReason": "malformed_tool_use"}, event_type="messageStop"), "server"),
        (TEXT + TEXT[:-3], "stream"),
        (TEXT.replace(b"delta", b"delto"), "server"),
        (b"<html>A proxy's page</html>", "server"),
    ],
)
def test_a_failed_stream_is_an_error_of_its_kind(data, outcome, bedrock, upstream):
    upstream.will(Response([data], 200, {"content-type": "application/vnd.amazon.eventstream"}))
    with pytest.raises(segue.ProviderError) as caught, bedrock.stream("Hello", model=CLAUDE) as stream:
        list(stream)
    assert caught.value.attempts[0].outcome == outcome
    assert upstream.seen[0].path.endswith("/converse-stream") and upstream.seen[0].key == KEY


def test_frames_are_read_as_botocore_reads_them_however_they_are_split():
    rng = random.Random(0)
    for _ in range(100):
        data = b"".join(frame({"n": "x" * rng.randrange(99)}, event_type=f"e{n}") for n in range(4))
        (judge := EventStreamBuffer()).add_data(data)
        framer, step = AwsEventFramer(), rng.randrange(1, 90)
        events = [event for at in range(0, len(data), step) for event in framer.feed(data[at : at + step])]
        assert list(map(json.loads, events)) == [{e.headers[":event-type"]: json.loads(e.payload)} for e in judge]
