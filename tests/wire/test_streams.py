"""Stream parsing, the dialects' quirks, and think tags."""

import json
import random

import pytest

import segue
from segue.wire.sse import MAX_EVENT, SseFramer
from segue.wire.think_tags import ThinkTagParser
from tests.upstream import HANG, RESET, STOP, Response, delta, says, sse, whole


def read_stream(client, model="chat/m", **options):
    with client.stream("Hi", model=model, on_break="fail", **options) as stream:
        return list(stream), stream.reply


def split_randomly(data, rng):
    cuts = sorted(rng.sample(range(1, len(data)), rng.randint(0, len(data) - 1))) if len(data) > 1 else []
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def test_the_space_after_data_is_optional(client, upstream):
    upstream.will(sse(b'data:{"choices":[{"delta":{"content":"hi"}}]}\n\n', b"data:[DONE]\n\n"))
    assert read_stream(client)[1].text == "hi"


@pytest.mark.parametrize("model", ["chat/m", "responses/m", "claude/m", "gemini/m"])
@pytest.mark.parametrize("body", [b"", b": ping\n\n", b"<html>Sign in</html>", b"data: [DONE]\n\n"])
def test_a_stream_without_events_is_an_error(client, upstream, model, body):
    upstream.will(sse(body))
    with pytest.raises((segue.StreamError, segue.ServerError)):
        read_stream(client, model)


def test_comments_and_empty_events_are_not_output(client, upstream):
    upstream.will(sse(b": working\n\n", b":\n\n", b"data:\n\n", b"event: ping\n\n", delta("a"), STOP))
    assert read_stream(client)[0] == [segue.TextDelta("a")]


def test_a_character_may_be_split_between_reads(client, upstream):
    data = b"".join(sse(delta("海✅\u2028"), STOP).steps)
    upstream.will(sse(*(data[at : at + 1] for at in range(len(data)))))
    assert read_stream(client)[1].text == "海✅\u2028"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_for_every_split_and_line_ending(newline):
    rng = random.Random(1)
    data = b"\xef\xbb\xbfdata: a\n\n: c\nevent: x\ndata: b\ndata:c\nid: 1\n\n\n\ndata: \xe6\xb5\xb7\n\ndata: end"
    for _ in range(500):
        stream = SseFramer()
        events = [
            event for chunk in [*split_randomly(data.replace(b"\n", newline), rng), b""] for event in stream.feed(chunk)
        ]
        assert events == [b"a", b"b\nc", "海".encode(), b"end"]


def test_chunks_without_choices_or_delta_and_usage_after_the_finish(client, upstream):
    """A filter note or a usage-only chunk does not break the stream, and usage after the finish is not lost."""
    filtered = {"id": "", "choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    upstream.will(sse({"id": "", "choices": []}, delta("a"), filtered, STOP, filtered, usage, "[DONE]"))
    reply = read_stream(client)[1]
    assert (reply.text, reply.stop, reply.usage) == ("a", "stop", segue.Usage(7, 1))


def test_content_may_be_a_list(client, upstream):
    """Mistral sends reasoning as a list of parts in `content`, where other providers send a string."""
    upstream.will(sse(delta([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]), delta("4"), STOP))
    assert read_stream(client)[0] == [segue.ReasoningDelta("hm"), segue.TextDelta("4")]


def test_reasoning_and_answer_in_one_chunk_come_out_apart(client, upstream):
    upstream.will(sse(delta("4", reasoning_content="hm"), STOP))
    assert read_stream(client)[0] == [segue.ReasoningDelta("hm"), segue.TextDelta("4")]


def test_an_event_of_megabytes_is_read(client, upstream):
    upstream.will(sse(delta(reasoning_content="x" * 5_000_000), STOP))
    assert len(read_stream(client)[1].reasoning) == 5_000_000


def repeat_forever(chunk):
    while True:
        yield chunk


@pytest.mark.parametrize(
    ("kind", "chunk", "message"),
    [
        ("text/event-stream", b"data: " + b"x" * 2**20, f"event of the stream is larger than {MAX_EVENT >> 20} MB"),
        ("text/event-stream", b":" + b"x" * 2**20 + b"\n\n", "stream is larger than 256 MB"),
        ("application/json", b" " * 2**20, f"response is larger than {MAX_EVENT >> 20} MB"),
    ],
    ids=["event", "stream", "whole"],
)
def test_a_response_without_end_is_refused_and_not_asked_for_again(connect, upstream, kind, chunk, message):
    upstream.will(Response(repeat_forever(chunk), headers={"content-type": kind}))
    with pytest.raises(segue.ProviderError, match=message):
        read_stream(connect(upstream.config()))
    assert len(upstream.seen) == 1


def test_a_malformed_generation_is_retried(connect, upstream):
    good = {"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]}
    upstream.will(whole({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), whole(good))
    reply = connect(upstream.config()).chat("Hi", model="gemini/m")
    assert [attempt.outcome for attempt in reply.attempts] == ["server", "ok"]


def test_an_incomplete_response_is_length_with_usage(client, upstream):
    response = {
        "status": "incomplete",
        "incomplete_details": {"reason": "max_output_tokens"},
        "output": [{"type": "reasoning", "id": "rs_1", "summary": []}],
        "usage": {"input_tokens": 3, "output_tokens": 16},
    }
    upstream.will(sse({"type": "response.incomplete", "response": response}))
    reply = read_stream(client, "responses/m")[1]
    assert (reply.stop, reply.raw_stop, reply.usage) == ("length", "max_output_tokens", segue.Usage(3, 16))


def test_an_unknown_finish_reason_is_not_a_normal_stop(client, upstream):
    upstream.will(says("a", finish="sunspots"))
    reply = client.chat("Hi", model="chat/m")
    assert (reply.stop, reply.raw_stop) == ("other", "sunspots")


def test_gemini_is_asked_again_for_the_rest_of_a_paused_generation(client, upstream):
    def part(text, **ending):
        counts = {"promptTokenCount": 10, "candidatesTokenCount": 2}
        return whole({"candidates": [{"content": {"parts": [{"text": text}]}, **ending}], "usageMetadata": counts})

    upstream.will(part("a", finishReason="CONTINUATION", continuationToken="T"), part("b", finishReason="STOP"))
    reply = client.chat("Hi", model="gemini/m")
    assert (reply.text, reply.stop, reply.usage) == ("ab", "stop", segue.Usage(20, 4))
    assert upstream.seen[1].body == upstream.seen[0].body | {"continuationToken": "T"}


@pytest.mark.parametrize("ending", [[], [0.05, RESET], [b'data: {"choi']])
def test_a_cut_stream_is_an_error_with_the_partial_text(client, upstream, ending):
    upstream.will(sse(delta("The total is"), *ending))
    with pytest.raises(segue.StreamError) as caught:
        read_stream(client)
    assert caught.value.partial == "The total is"
    assert caught.value.attempts[0].usage.estimated
    assert caught.value.attempts[0].cost > 0


@pytest.mark.parametrize("ending", [[], [0.05, RESET], [HANG]])
def test_a_finish_reason_completes_a_stream_however_its_connection_ends(connect, upstream, ending):
    upstream.will(sse(delta("a"), STOP, *ending))
    assert read_stream(connect(upstream.config(timeouts={"stall": 0.2})))[1].stop == "stop"


@pytest.mark.parametrize("model", ["chat/m", "responses/m", "claude/m", "gemini/m"])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"null",
        b"[]",
        b"{}",
        b"<html>",
        b"\xff",
        b"[" * 100_000,
        b'{"choices":[3],"content":[3],"output":[3],"candidates":[3]}',
    ],
    ids=range(8),
)
def test_nonsense_in_a_200_is_a_provider_error(client, upstream, model, body):
    upstream.will(Response([body]))
    with pytest.raises(segue.ServerError):
        client.chat("Hi", model=model)


def test_think_tags_split_over_chunks(client, upstream):
    """A tag that is split between chunks is recognised, and text held back as a possible tag is not lost at the end."""
    upstream.will(sse(delta("<th"), delta("ink>a</thi"), delta("nk>b <"), STOP))
    assert read_stream(client)[0] == [segue.ReasoningDelta("a"), segue.TextDelta("b <")]


def test_a_template_may_supply_the_opening_tag(connect, upstream):
    """Reasoning that has only a closing tag does not leak into the answer."""
    client = connect(upstream.config(providers={"r1": {"models": {"m": {"starts_in_reasoning": True}}}}))
    upstream.will(says("adding up</think>7"), says("</think>\n7"), sse(delta(reasoning="apart"), delta("7"), STOP))
    replies = [read_stream(client, model)[1] for model in ("r1/m", "chat/m", "r1/m")]
    assert [(reply.reasoning, reply.text) for reply in replies] == [("adding up", "7"), ("", "7"), ("apart", "7")]


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("\n<think>a < b</think>\n\nc", "a < b", "c"),
        ("<thinking>a</think>b</thinking><think>c</think>d", "a</think>bc", "d"),
        ("Use <think> tags</think>.", "", "Use <think> tags</think>."),
        ("  <thin", "", "  <thin"),
        ("  <b>", "", "  <b>"),
        ("<think>never closed </th", "never closed </th", ""),
        (" \n", "", " \n"),
    ],
)
def test_think_tags_give_the_same_for_every_split(text, reasoning, answer):
    rng = random.Random(text)
    for _ in range(200):
        reasoning_chunks = []
        answer_chunks = []
        parser = ThinkTagParser(reasoning_chunks.append, answer_chunks.append)
        for chunk in split_randomly(text, rng):
            if parser.answer_has_begun:
                answer_chunks.append(chunk)
            else:
                parser.feed(chunk)
        parser.flush()
        assert ("".join(reasoning_chunks), "".join(answer_chunks)) == (reasoning, answer)


def test_cached_tokens_mean_the_same_in_every_format(client, upstream):
    """Some formats count cached tokens within the input and others beside it, and neither may be counted twice."""
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 980}}
    counts = {"input_tokens": 20, "cache_read_input_tokens": 980}
    upstream.will(
        whole({"choices": [{"message": {"content": "a"}}], "usage": usage}),
        whole({"content": [], "usage": counts}),
        sse(STOP | {"usage": usage}),
        sse({"type": "message_start", "message": {"usage": counts}}, {"type": "message_stop"}),
    )
    replies = [client.chat("Hi", model=m) for m in ("chat/m", "claude/m")] + [
        read_stream(client, m)[1] for m in ("chat/m", "claude/m")
    ]
    assert {(reply.usage, reply.cost) for reply in replies} == {(segue.Usage(1000, 0, 980), 0.000118)}


def test_a_third_party_format_is_registered_or_found_by_entry_point(connect, upstream, tmp_path, monkeypatch):
    (tmp_path / "plain_format.py").write_text(
        "import segue\n"
        "class Decoder:\n"
        "    def __init__(self, builder): self.builder = builder\n"
        "    def whole(self, data): self.builder.add_text(data.decode()); self.builder.finish(None, {})\n"
        "FORMAT = segue.Format(name='plain', url=lambda base, model, stream: f'{base}/{model}', decoder=Decoder,\n"
        "                      encode=lambda view, model, stream: {'say': view.messages[-1].text})\n"
    )
    (tmp_path / "plain-1.dist-info").mkdir()
    (tmp_path / "plain-1.dist-info/METADATA").write_text("Name: plain\nVersion: 1\n")
    (tmp_path / "plain-1.dist-info/entry_points.txt").write_text("[segue.formats]\noffered = plain_format:FORMAT\n")
    monkeypatch.syspath_prepend(tmp_path)
    segue.register_format(__import__("plain_format").FORMAT)
    upstream.will(lambda seen: Response([json.loads(seen.raw)["say"].upper().encode()]))
    client = connect(upstream.config(providers={"a": {"api": "plain"}, "b": {"api": "offered"}}))
    assert [client.chat("hi", model=model).text for model in ("a/m", "b/m")] == ["HI", "HI"]
