"""Which target a call goes to."""

import time
from collections import Counter

import pytest

import segue
from tests.clock import on_injected_time
from tests.endpoints import MODELS, PNG, config, refusals
from tests.upstream import Upstream, call, fail, says

IMAGE = segue.Image(data=PNG, media_type="image/png")


def keys(*weights, **route):
    instances = [{"model": "chat/m", "api_key": f"k{n}", "weight": weight} for n, weight in enumerate(weights)]
    return {"r": {"instances": instances, **route}}


def test_round_robin_follows_the_weights_smoothly(connect, upstream):
    client = connect(upstream.config(routes=keys(5, 3, 2)))
    for _ in range(20):
        client.chat("Hi", model="r")
    assert Counter(seen.key for seen in upstream.seen[:10]) == {"k0": 5, "k1": 3, "k2": 2}
    assert [seen.key for seen in upstream.seen[:3]] == ["k0", "k1", "k2"]


@pytest.mark.parametrize("strategy", ["least_busy", "fastest"])
@on_injected_time
async def test_a_slow_instance_gets_little(strategy):
    async with Upstream(lambda seen: says(delay=20 if seen.key == "k0" else 1)) as up:
        client = segue.Client(up.config(routes=keys(1, 1, strategy=strategy)))
        assert len([_ async for _ in client.abatch(["Hi"] * 200, model="r", concurrency=4)]) == 200
    assert 0 < sum(seen.key == "k0" for seen in up.seen) < 25


def test_cheapest_puts_an_unknown_price_last(connect, upstream):
    models = {
        "dear": {"price": {"input": 9, "output": 9}},
        "cheap": {"price": {"input": 1, "output": 1}},
        "unknown": {},
    }
    routes = {"r": {"strategy": "cheapest", "instances": ["p/unknown", "p/dear", "p/cheap"]}}
    upstream.will(fail(404), fail(404), says())
    reply = connect(upstream.config(providers={"p": {"models": models}}, routes=routes)).chat("Hi", model="r")
    assert ([a.model for a in reply.attempts], reply.cost) == (["p/cheap", "p/dear", "p/unknown"], None)


def test_the_callers_options_beat_a_routes_defaults(connect, upstream):
    routes = {"r": {"model": "chat/m", "params": {"max_tokens": 9, "temperature": 1}}, "alias": "r"}
    connect(upstream.config(routes=routes)).chat("Hi", model="alias", temperature=0)
    assert (upstream.seen[0].body["max_tokens"], upstream.seen[0].body["temperature"]) == (9, 0)


def test_targets_that_lack_what_the_request_needs_come_last(connect, upstream):
    models = {"blind": {"vision": False}, "small": {"window": 100}, "tiny": {"window": 50}, "whole": {"window": 9000}}
    routes = {
        "r": {"model": "p/blind", "fallbacks": ["p/whole"]},
        "s": {"model": "p/small", "fallbacks": ["p/tiny", "p/whole"]},
    }
    client = connect(upstream.config(providers={"p": {"models": models}}, routes=routes))
    assert [client.chat(m, model="r").model for m in ("Hi", ["Hi", IMAGE])] == ["p/blind", "p/whole"]
    assert client.chat("word " * 200, model="s").model == "p/whole"
    upstream.will(fail(400, "prompt is too long"), says())
    assert [attempt.model for attempt in client.chat("Hi", model="s").attempts] == ["p/small", "p/whole"]
    upstream.will(fail(404), says())
    assert [change.kind for change in client.chat(["Hi", IMAGE], model="r").changes] == ["media"]


@pytest.mark.parametrize("form", ["session", "messages", "dicts"])
def test_a_conversation_stays_on_its_instance_until_that_fails_or_time_passes(connect, upstream, monkeypatch, form):
    client = connect(upstream.config(routes=keys(1, 1, 1)))

    def talk(topic):
        session, history = client.session(model="r"), [{"role": "user", "content": topic}]
        while True:
            reply = session.send(topic) if form == "session" else client.chat(history, model="r")
            history += [reply.message if form == "messages" else {"role": "assistant", "content": "ok"}, "More"]
            yield upstream.seen[-1].key

    talks = [talk(topic) for topic in "abc"]
    assert [next(t) for t in talks] == [next(t) for t in talks] == ["k0", "k1", "k2"]
    assert {next(talks[0]) for _ in range(5)} == {"k0"}
    upstream.will(fail(500), says())
    moved = next(talks[0])
    assert {next(talks[0]) for _ in range(5)} == {moved} != {"k0"}
    clock, later = time.time(), set()
    for n in range(1, 4):
        monkeypatch.setattr(time, "time", lambda n=n: clock + 301 * n)
        later.add(next(talks[0]))
    assert len(later) == 3


def test_a_switch_is_not_undone_by_affinity(connect, upstream):
    session = connect(upstream.config(routes={"r": {"model": "chat/new", "fallbacks": ["chat/old"]}})).session(
        model="chat/old"
    )
    session.send("Hi")
    session.switch("r")
    assert session.send("Hi").model == "chat/new"


def test_a_split_is_weighted_and_holds_for_a_session(connect, upstream):
    client = connect(upstream.config(routes={"ab": {"split": {"chat/a": 3, "chat/b": 1}}}))
    arms = []
    for n in range(120):
        session = client.session(f"s{n}", model="ab")
        arms.append(session.send("Hi").model)
        session.clear()
        assert session.send("Hi").model == arms[-1]
    assert 75 <= arms.count("chat/a") <= 105


def urgent(request):
    return request.options.get("user") == "boss"


RULES = [
    {"keywords": ["debug", "代码"], "use": "chat/keyword", "name": "coding"},
    {"regex": r"#\d+", "use": "chat/regex"},
    {"code": True, "use": "chat/code"},
    {"media": True, "use": "chat/media"},
    {"tools": True, "use": "chat/tools"},
    {"min_input": 100, "use": "chat/long"},
    {"min_history": 100, "use": "chat/history"},
    {"function": "tests.routing.test_routes:urgent", "use": "chat/function"},
    {"use": "chat/default"},
]


@pytest.mark.parametrize(
    ("messages", "options", "chosen"),
    [
        ("Please DEBUG this", {}, "keyword"),
        ("帮我看看代码吧", {}, "keyword"),
        ("帮我debug一下", {}, "keyword"),
        ("The debugger is fine; thanks", {}, "default"),
        ("See #12", {}, "regex"),
        ("Why?\ndef f(x):\n  pass", {}, "code"),
        (["What?", IMAGE], {}, "media"),
        ("Hi", {"tools": [segue.Tool("f")]}, "tools"),
        ("word " * 100, {}, "long"),
        (["word " * 100, {"role": "assistant", "content": "a"}, "b"], {}, "history"),
        ("Hi", {"user": "boss"}, "function"),
        ("debug", {"model": "chat/named"}, "named"),
    ],
)
def test_rules_pick_a_route_from_the_request(connect, upstream, messages, options, chosen):
    client = connect(upstream.config(routes={"auto": {"rules": RULES}}, purposes={"main": "auto"}))
    assert client.chat(messages, **options).model == f"chat/{chosen}"


def test_the_reply_says_which_rule_chose_and_the_choice_holds_through_a_tool_loop(connect, upstream):
    def read() -> str:
        return "word " * 500

    upstream.will(says("", call("read", {})), says())
    rules = [{"min_history": 100, "use": "chat/big"}, RULES[0]]
    session = connect(upstream.config(routes={"auto": {"rules": rules}})).session(model="auto", tools=[read])
    reply = session.send("debug it")
    assert str(reply.changes[0]) == "rule coding chose chat/keyword, as the request has the keyword 'debug'"
    assert [attempt.model for attempt in reply.attempts] == ["chat/keyword"] * 2
    assert session.send("debug it").model == "chat/big"


@pytest.mark.parametrize(("verdict", "chosen"), [(says("Legal."), "lawyer"), (says("none"), "any"), (fail(400), "any")])
def test_a_classifier_picks_a_label_and_there_is_a_default(connect, upstream, verdict, chosen):
    rules = [{"name": "legal", "label": "contracts", "use": "chat/lawyer"}, {"use": "chat/any"}]
    client = connect(upstream.config(routes={"auto": {"rules": rules}}, purposes={"classify": "chat/small"}))
    upstream.will(verdict, says())
    assert client.chat("Is this binding?", model="auto").model == f"chat/{chosen}"
    assert upstream.seen[0].body["model"] == "small"


def test_a_purpose_without_a_model_stays_with_the_provider_in_the_conversation(referee, connect):
    client = connect(config(referee, purposes={"main": "anthropic", "triage": "mistral/codestral-latest"}))
    history = ["Hi", client.chat("Hi", model="deepseek/deepseek-v4-pro").message, "Sum up"]
    assert client.chat(history, purpose="summary").model == "deepseek/deepseek-flash"
    assert client.chat("Hi", purpose="summary").model == "anthropic/claude-haiku-5-5"
    assert client.chat("Hi", purpose="triage").attempts[0].purpose == "triage"


@pytest.mark.parametrize("fallback", MODELS[1:])
def test_a_failover_in_a_tool_loop_is_a_full_handoff_and_runs_no_tool_twice(referee, connect, upstream, fallback):
    ran = []

    def lookup(query: str) -> str:
        ran.append(query)
        return "FACT-result"

    settings = config(referee, routes={"r": {"model": "flaky/m", "fallbacks": [fallback]}})
    settings["providers"]["flaky"] = {"base_url": upstream.url}
    upstream.will(says("<think>mine</think>", call("lookup", {"query": "FACT-query"}, "functions.lookup:0")), fail(503))
    assert connect(settings).session(model="r", tools=[lookup]).send("FACT-ask").model == fallback
    assert (ran, refusals(referee), referee.log[-1]["facts"]) == (
        ["FACT-query"],
        [],
        ["FACT-ask", "FACT-query", "FACT-result"],
    )


def test_a_config_that_is_refused_changes_nothing(client, upstream):
    before = client.config
    with pytest.raises(segue.ConfigError, match="redis"):
        client.runtime.reload(segue.config.load({"response_cache": {"where": "redis"}}))
    assert (client.config is before, client.chat("Hi", model="chat/m").text) == (True, "ok")
