"""Calls that Segue makes for another call, and calls that a budget moves, are routed as a user's own are."""

import pytest

import segue
from tests.upstream import RESET, delta, says, sse

WINDOWS = {"m": {"window": 4000}, "short": {"window": 4000}, "long": {"window": 200_000}}
PROVIDERS = {"p": {"api": "openai-chat", "any_model": True, "models": WINDOWS}}
LONG_HISTORY = [{"role": role, "content": "many words " * 150} for role in ["user", "assistant"] * 15]
BY_LABEL = {"rules": [{"name": "hard", "label": "difficult", "use": "p/long"}, {"use": "p/short"}]}


def models_asked(upstream):
    return [seen.body["model"] for seen in upstream.seen]


@pytest.fixture
def labelling_client(connect, upstream):
    upstream.will(says("hard"))
    purposes = {"classify": "p/classifier", "summary": "auto"}
    return connect(upstream.config(providers=PROVIDERS, routes={"auto": BY_LABEL}, purposes=purposes))


def test_a_users_own_call_for_the_classify_purpose_is_classified(labelling_client, upstream):
    labelling_client.chat("Which?", model="auto", purpose="classify")
    assert models_asked(upstream) == ["classifier", "long"]


def test_a_summary_is_routed_once(labelling_client, upstream):
    session = labelling_client.session(model="p/m")
    session.add(LONG_HISTORY)
    session.send("And now?")
    assert models_asked(upstream) == ["classifier", "long", "m"]


def test_a_call_that_a_budget_moves_takes_the_new_routes_on_break(connect, upstream):
    routes = {"a": {"instances": ["chat/a"]}, "b": {"instances": ["chat/b"], "params": {"on_break": "continue"}}}
    client = connect(upstream.config(routes=routes, budgets=[{"usd": 0.5, "then": "b"}]))
    upstream.will(says(usage=(10**6, 1)), sse(delta("Hello "), 0.05, RESET), says("world"))
    client.chat("Spend it", model="a")
    with client.stream("Greet", model="a") as stream:
        assert "".join(stream.text_stream) == "Hello world"


def test_a_fit_function_that_raises_stop_iteration_ends_the_call(connect, upstream):
    client = connect(upstream.config(providers=PROVIDERS))
    with pytest.raises(RuntimeError, match="StopIteration"):
        client.chat([*LONG_HISTORY, segue.Message.of("user", "Hi")], model="p/m", fit=lambda *_: next(iter([])))
