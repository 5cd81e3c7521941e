"""`client.embed`."""

import pytest

import segue
from segue import local
from tests.servers import unavailable
from tests.upstream import fail, whole


def numbers(seen):
    """Each text is a number, and its vector holds that number. They come in reverse."""
    data = [{"index": n, "embedding": [float(text), 0]} for n, text in enumerate(seen.body["input"])]
    return whole({"data": data[::-1], "usage": {"prompt_tokens": len(data)}})


def test_batches_keep_the_order_and_add_up(upstream, client):
    upstream.will(numbers)
    made = client.embed(map(str, range(70)), model="chat/m")
    assert made.vectors == [[n, 0] for n in range(70)] and [len(s.body["input"]) for s in upstream.seen] == [32, 32, 6]
    assert (made.model, made.usage.input, made.cost) == ("chat/m", 70, pytest.approx(70e-6))
    assert [attempt.purpose for attempt in made.attempts] == ["embed"] * 3


def test_long_texts_make_smaller_batches_and_none_make_none(upstream, client):
    upstream.will(numbers)
    assert len(client.embed(["0" * 15_000] * 3, model="chat/m").vectors) == 3
    assert client.embed([], model="chat/m").vectors == []
    assert [len(seen.body["input"]) for seen in upstream.seen] == [2, 1]


def test_only_instances_of_the_first_model_stand_in(upstream, connect):
    pool = [{"model": "chat/m", "api_key": "key-bad"}, "chat/other", {"model": "chat/m", "api_key": "key-good"}]
    client = connect(
        upstream.config(routes={"e": {"instances": pool, "fallbacks": ["chat/third"]}}, purposes={"embed": "e"})
    )
    upstream.will(lambda seen: fail(401) if seen.key == "key-bad" else numbers)
    assert {client.embed("1").model for _ in range(4)} == {"chat/m"}
    upstream.will(fail(401))
    with pytest.raises(segue.AuthError):
        client.embed("1")
    assert {seen.body["model"] for seen in upstream.seen} == {"m"}


def test_a_used_up_budget_does_not_move_to_another_model(upstream, connect):
    upstream.will(numbers)
    client = connect(upstream.config(budgets=[{"usd": 0, "then": "chat/other"}]))
    with pytest.raises(segue.BudgetError):
        client.embed("1", model="chat/m")
    assert not upstream.seen


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"data": [{"embedding": [1, 2]}]}, segue.ServerError),
        ({"data": [{"embedding": [1, 2]}, {"embedding": [1]}]}, segue.ServerError),
        ({"data": [{"embedding": [1]}, {"embedding": [1]}]}, segue.BadRequestError),
        ({"error": {"code": 429, "message": "Slow down"}}, segue.RateLimitError),
    ],
)
def test_a_wrong_answer_is_never_passed_on(body, error, upstream, client):
    upstream.will(whole(body))
    with pytest.raises(error):
        client.embed(["a", "b"], model="chat/m", dimensions=2)


@pytest.mark.parametrize("texts", ["", ["a", ""], [1], None, b"a"])
def test_only_text_is_embedded(texts, client):
    with pytest.raises(segue.InputError):
        client.embed(texts, model="chat/m")


def test_ollama_may_not_cut_a_text_and_claude_cannot_embed(upstream, connect):
    client = connect(upstream.config(providers={"ollama": {"discover": False}}))
    upstream.will(whole({"embeddings": [[1, 2]], "prompt_eval_count": 3}))
    assert client.embed("a", model="ollama/m").vectors == [[1, 2]] and upstream.seen[0].body["truncate"] is False
    with pytest.raises(segue.ConfigError, match="cannot embed"):
        client.embed("a", model="claude/m")


def test_a_real_model_embeds_on_this_machine_and_says_what_it_cut(connect):
    texts = ["A cat sleeps.", "The kitten is napping.", "Tax law \ud800", "word " * 900]
    try:
        made = connect().embed(texts, model="local/Xenova/all-MiniLM-L6-v2")
    except local.Unavailable as error:
        unavailable(str(error))
    same, near, far, _ = (sum(a * b for a, b in zip(made.vectors[0], v, strict=True)) for v in made.vectors)
    assert same == pytest.approx(1) and near > 0.5 > far and made.cost == 0
    assert [(change.kind, change.count) for change in made.changes] == [("truncated", 1)]
