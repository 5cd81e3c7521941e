"""Three formats against a real llama.cpp server, and the embedded model through a client."""

import pytest

import segue
from segue.local import FALLBACK

APIS = ["openai-chat", "openai-responses", "anthropic-messages"]


@pytest.fixture
def llama(embedded, connect):
    common = {"like": "llamacpp", "base_url": f"{embedded.url}/v1", "api_key": embedded.key}
    return connect(providers={api: common | {"api": api} for api in APIS})


@pytest.mark.parametrize("api", APIS)
def test_streamed_and_whole_replies_agree(llama, api):
    options = {"model": f"{api}/m", "system": "Be brief.", "temperature": 0, "max_tokens": 24}
    reply = llama.chat("What is the capital of France?", **options)
    with llama.stream("What is the capital of France?", **options) as stream:
        chunks = list(stream.text_stream)
    assert "Paris" in reply.text
    assert "Paris" in "".join(chunks)
    assert len(chunks) > 1
    assert stream.reply.usage.input == reply.usage.input > 10
    assert not stream.reply.usage.estimated


@pytest.mark.parametrize("api", APIS)
def test_overflow_and_a_wrong_key_are_told_apart(llama, embedded, connect, api):
    with pytest.raises(segue.ContextOverflowError):
        llama.chat("one two three " * embedded.window, model=f"{api}/m")
    with pytest.raises(segue.AuthError):
        connect(providers={"x": {"api": api, "base_url": f"{embedded.url}/v1", "api_key": "wrong"}}).chat(
            "Hi", model="x/m"
        )


def test_a_conversation_moves_through_all_three(llama):
    session = llama.session(temperature=0, max_tokens=16)
    session.add([{"role": "user", "content": "My name is Ada."}, {"role": "assistant", "content": "Hello, Ada!"}])
    inputs = []
    for api in APIS:
        session.switch(f"{api}/m")
        inputs.append(session.send("What is my name?").usage.input)
    assert inputs == sorted(set(inputs))
    assert "Ada" in session.messages[3].text


def test_a_session_on_the_embedded_model_runs_to_five_times_its_window(connect):
    client = connect(providers={"local": {"defaults": {"window": 512}}}, sessions={"summary_deadline": 0.3})
    session = client.session(model=f"local/{FALLBACK}", max_tokens=12, temperature=0)
    session.send("The door code is 4711.")
    while session.tokens < 5 * 512:
        reply = session.send(
            f"Note {len(session.messages)}: " + "the weather stayed mild and the harbour was calm. " * 12
        )
        assert (reply.cost, reply.attempts[-1].outcome) == (0, "ok")
        assert reply.usage.input < 512
    assert "recall" in {change.kind for change in session.send("What is the door code?").changes}
