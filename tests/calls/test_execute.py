"""What every kind of call gets from `execute`: an id, a route's parameters and changes, and one config throughout."""

import base64
import logging

import pytest

import segue
from segue.config import load
from tests.endpoints import PNG
from tests.upstream import call, fail, says, whole


def answer_any_kind(seen):
    if seen.path.endswith("/embeddings"):
        data = [{"index": n, "embedding": [1.0, 0.0]} for n in range(len(seen.body["input"]))]
        return whole({"data": data, "usage": {"prompt_tokens": 7}})
    if seen.path.endswith("/images/generations"):
        usage = {"input_tokens": 7, "output_tokens": 100}
        return whole({"data": [{"b64_json": base64.b64encode(PNG).decode()}], "usage": usage})
    return says()


KINDS = {
    "chat": lambda client, text="Hello", **options: client.chat(text, **options),
    "embed": lambda client, text="Hello", **options: client.embed(["Hello", text], **options),
    "image": lambda client, text="Hello", **options: client.image(text, **options),
}
every_kind = pytest.mark.parametrize("make_call", KINDS.values(), ids=KINDS)


@every_kind
def test_a_calls_id_is_on_its_result_and_on_all_its_records_and_logs(upstream, connect, caplog, make_call):
    client = connect(upstream.config())
    upstream.will(fail(429, retry_after=0.01), answer_any_kind)
    with caplog.at_level(logging.INFO, "segue"):
        first = make_call(client, model="chat/m")
        second = make_call(client, model="chat/m")
        client.close()
    expected = [first.id, first.id, second.id]
    assert first.id and first.id != second.id
    assert [attempt.call_id for attempt in first.attempts + second.attempts] == expected
    assert [record.call_id for record in client.records()] == expected
    logged = [record.segue for record in caplog.records if hasattr(record, "segue")]
    assert [fields["call_id"] for fields in logged if fields["event"] == "attempt"] == expected
    assert {fields["call_id"] for fields in logged if fields["event"] == "wait"} == {first.id}


@every_kind
def test_a_failed_call_has_an_id_too(upstream, client, make_call):
    upstream.will(fail(400))
    with pytest.raises(segue.BadRequestError) as raised:
        make_call(client, model="chat/m")
    assert raised.value.attempts[0].call_id == client.records()[0].call_id != ""


def test_each_step_of_a_turn_is_a_call_and_the_reply_has_the_last_id(upstream, client):
    def look() -> str:
        return "found"

    upstream.will(says("", call("look", {})), says())
    reply = client.session(model="chat/m", tools=[look]).send("Look.")
    first, last = (attempt.call_id for attempt in reply.attempts)
    assert first != last == reply.id


def test_a_cached_reply_has_an_id_of_its_own(upstream, connect):
    client = connect(upstream.config(response_cache={}))
    first, second = (client.chat("Hello", model="chat/m") for _ in range(2))
    assert second.cached and first.id != second.id == second.attempts[0].call_id


def test_the_requests_of_one_call_share_its_id_and_are_numbered_through(upstream, client):
    upstream.will(answer_any_kind)
    embeddings = client.embed(["text"] * 70, model="chat/m")
    assert [(attempt.call_id, attempt.number) for attempt in embeddings.attempts] == [
        (embeddings.id, number) for number in (1, 2, 3)
    ]
    assert embeddings.usage.input == 21


@every_kind
def test_a_routes_extra_fields_are_sent_unless_the_call_has_its_own(upstream, connect, make_call):
    route = {"model": "chat/m", "params": {"extra": {"chat": {"tier": "route"}}}}
    client = connect(upstream.config(routes={"r": route}))
    upstream.will(answer_any_kind)
    make_call(client, model="r")
    make_call(client, model="r", extra={"chat": {"tier": "call"}})
    assert [seen.body["tier"] for seen in upstream.seen] == ["route", "call"]


@every_kind
def test_a_rules_choice_and_a_fallback_are_told_and_booked(upstream, connect, make_call):
    routes = {
        "auto": {"rules": [{"function": lambda request: request.messages[-1].text == "Hello", "use": "main"}]},
        "main": {"instances": [{"model": "chat/m", "api_key": "key-bad"}], "fallbacks": ["chat/m"]},
    }
    client = connect(upstream.config(routes=routes))
    upstream.will(lambda seen: fail(401) if seen.key == "key-bad" else answer_any_kind)
    result = make_call(client, model="auto", user="ada")
    assert [change.kind for change in result.changes] == ["route", "fallback"]
    assert [(attempt.outcome, attempt.user) for attempt in result.attempts] == [("auth", "ada"), ("ok", "ada")]
    assert result.cost == client.usage()[0].cost > 0


@every_kind
def test_an_error_that_quotes_the_users_text_is_cleaned(upstream, client, make_call):
    text = "the launch code of the submarine is in the blue drawer"
    upstream.will(fail(400, f"Cannot take: {text}"))
    with pytest.raises(segue.BadRequestError) as raised:
        make_call(client, text, model="chat/m")
    assert raised.value.message == "Cannot take: [prompt]"


def test_a_call_keeps_the_config_that_it_began_with(upstream, connect):
    client = connect(upstream.config(retry={"attempts": 2}))

    def reload_and_fail(seen):
        client.runtime.reload(load(upstream.config(retry={"attempts": 1}, budgets=[{"usd": 0}])))
        return fail(429, retry_after=0.01)

    upstream.will(reload_and_fail, says())
    assert client.chat("Hello", model="chat/m").text == "ok"
    with pytest.raises(segue.BudgetError):
        client.chat("Hello", model="chat/m")


def test_a_classifier_whose_own_route_has_labels_does_not_ask_itself(upstream, connect):
    rules = [{"label": "a greeting", "use": "chat/kind"}, {"use": "chat/plain"}]
    client = connect(upstream.config(routes={"auto": {"rules": rules}}, purposes={"classify": "auto"}))
    upstream.will(says("chat/kind"))
    assert client.chat("Hello", model="auto").model == "chat/kind"
    assert [seen.body["model"] for seen in upstream.seen] == ["plain", "kind"]
