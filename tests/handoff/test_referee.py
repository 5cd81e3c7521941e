"""A conversation moves between every two of the referee's endpoints, which refuse what the providers refuse."""

import random

import pytest

import segue
from segue import Image, Message, ToolCall, ToolResult
from tests.endpoints import MODELS, PAIRS, PNG, config, refusals

LOOKUP = segue.Tool(
    "lookup",
    "Look something up.",
    {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
        "additionalProperties": False,
    },
)
IMAGE = Image(data=PNG, media_type="image/png")
TEXT_ONLY = "deepseek/deepseek-v4-pro"
OLDER = [
    "openai-chat/gpt-4.1",
    "openai-chat/gpt-5.2",
    "openai/gpt-4.1",
    "anthropic/claude-haiku-4-5",
    "anthropic/claude-opus-4-6",
    "anthropic/claude-haiku-5-5",
    "gemini/gemini-2.5-flash",
    "deepseek/deepseek-flash",
    "moonshot/kimi-k3",
    "dashscope/qwen3-32b",
    "mistral/codestral-2501",
]


class Talk:
    """A history that is kept by hand, with every fact that the next model must see."""

    def __init__(self, client, referee, stream):
        self.client, self.referee, self.stream = client, referee, stream
        self.history, self.facts, self.images = [], {"FACT-system"}, 0

    def fact(self):
        self.facts.add(fact := f"FACT-u{len(self.facts)}")
        return fact

    def say(self, text="", image=False):
        self.history.append(Message.of("user", f"{self.fact()} {text}", *[IMAGE] * image))
        self.images += image

    def answer(self, calls, text="", image=False):
        for call in calls:
            content = f"{self.fact()} {text}"
            self.history.append(ToolResult(call.id, [content, IMAGE] if image else content))
            self.images += image

    def ask(self, model, **options):
        options = {"model": model, "system": "FACT-system", "tools": [LOOKUP]} | options
        if self.stream:
            with self.client.stream(self.history, **options) as stream:
                reply = stream.reply
        else:
            reply = self.client.chat(self.history, **options)
        seen = self.referee.log[-1]
        assert refusals(self.referee) == []
        assert self.facts <= set(seen["facts"])
        assert seen["images"] == (
            self.images if self.client.runtime.snapshot.providers.facts(*model.split("/")).vision else 0
        )
        self.facts |= set(seen["minted"])
        self.history.append(reply.message)
        return reply


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def talk(request, referee, connect):
    client = connect(config(referee))
    return lambda: Talk(client, referee, request.param)


def plain_turns(t, a, b):
    t.say()
    t.ask(a)
    t.say()
    t.ask(b)


def reasoning(t, a, b):
    t.say()
    t.ask(a, reasoning="high")
    t.say()
    t.ask(b, reasoning="high")


def parallel_calls(t, a, b):
    t.say("[parallel]")
    calls = t.ask(a).tool_calls
    assert len(calls) == 2
    t.answer(reversed(calls))
    t.ask(a)
    t.say()
    t.ask(b)


def middle_of_a_tool_loop(t, a, b):
    t.say("[parallel]")
    t.answer(t.ask(a).tool_calls, "[again]")
    for model in (b, a):
        calls = t.ask(model).tool_calls
        assert len(calls) == 1
        t.answer(calls, "[again]")
    t.ask(b, reasoning="high")


def abandoned_call(t, a, b):
    t.say("[parallel]")
    t.answer(t.ask(a).tool_calls[:1])
    t.say("Never mind.")
    assert "unanswered" in {change.kind for change in t.ask(b).changes}


def images(t, a, b):
    t.say("[parallel]", image=True)
    t.answer(t.ask(a).tool_calls, image=True)
    t.ask(b)
    if b == TEXT_ONLY:
        assert str(t.referee.log[-1]["body"]).count("cannot read it: image") == 3
    t.say()
    t.ask(a)


@pytest.mark.parametrize(
    "story", [plain_turns, reasoning, parallel_calls, middle_of_a_tool_loop, abandoned_call, images]
)
def test_every_pair_accepts_the_next_request_and_sees_every_fact(talk, story):
    """No move is refused over reasoning, signatures, call ids, unanswered calls or images, and none loses content."""
    for a, b in PAIRS:
        story(talk(), a, b)


@pytest.mark.parametrize("first", ["", "[call]"])
def test_going_back_returns_a_model_its_own_reasoning_and_nobody_else_sees_it(talk, referee, first):
    # Chat Completions at OpenAI has no reasoning to return.
    for a, b in [(a, b) for a, b in PAIRS if a != b and a != MODELS[0]]:
        t = talk()
        t.say(first)
        reply = t.ask(a, reasoning="high")
        thought = reply.reasoning.split()[-1].rstrip(".")
        t.answer(reply.tool_calls)
        t.say()
        t.ask(b, reasoning="high")
        assert thought not in referee.log[-1]["thoughts"]
        t.say()
        t.ask(a, reasoning="high")
        assert thought in referee.log[-1]["thoughts"], (a, b)
        assert "drop_block" not in str(referee.log[-1]["body"])


@pytest.mark.parametrize("edit", ["system", "tools", "history", None])
def test_bound_thinking_is_dropped_only_when_its_prefix_changed(talk, referee, edit):
    t, claude = talk(), "anthropic/claude-sonnet-5-6"
    for _ in range(3):
        t.say()
        t.ask(claude)
    if edit == "history":
        t.history[2] = Message.of("user", t.history[2].text + " (edited)")
    t.say()
    t.ask(claude, **{"system": {"system": "FACT-system, changed"}, "tools": {"tools": []}}.get(edit, {}))
    assert len(referee.log[-1]["thoughts"]) == {"history": 1, None: 3}.get(edit, 0)


def disorder(t, rng):
    """Something that real histories hold and providers refuse."""
    id = rng.choice(["", "call_1", "x" * 90, "functions.f:0", "带 空格", "null"])
    name, fact = rng.choice(["lookup", "files.read", "9 lives"]), t.fact()
    t.history += rng.choice(
        [
            [Message.of("assistant", ""), Message.of("user", fact, " ")],
            [{"role": "developer", "content": fact}],
            [Message.of("assistant", fact), Message.of("assistant", "More.")],
            [ToolResult("nobody", "An orphan."), Message.of("user", f"{fact} \ud83d")],
            [Message.of("assistant", ToolCall(id, name, {"query": fact}))],
            [
                Message.of("assistant", ToolCall(id, name, {}), ToolCall(id, name, {})),
                ToolResult(id, ""),
                ToolResult(id, fact),
            ],
            [
                Message.of("assistant", ToolCall(id, name, {})),
                Message.of("user", "Late:"),
                ToolResult(id, {"$ref": fact}),
            ],
            [Message.of("assistant", ToolCall(id, name, {}, incomplete='{"cut')), Message.of("user", fact)],
            [
                Message.of("assistant", segue.Reasoning("Only a thought."), segue.Opaque({"type": "new"})),
                Message.of("user", fact),
            ],
            [
                Message.of("assistant", ToolCall(id, name, {})),
                Message.of("user", ToolResult(id, fact, is_error=True), "Well?"),
            ],
            [Message.of("user", fact, segue.Audio(b"RIFF", "audio/wav"), segue.File(b"%PDF\0", "application/pdf"))],
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_are_accepted_whole(talk, seed):
    """Empty turns, unusual roles and parameters that a model refuses never reach it, and no content is lost."""
    rng = random.Random(seed)
    for _ in range(15):
        t, models = talk(), rng.sample(MODELS + OLDER, 3)
        for _ in range(8):
            if rng.random() < 0.7 or not t.history:
                t.say(rng.choice(["", "[call]", "[parallel]"]), image=rng.random() < 0.2)
            while rng.random() < 0.4:
                disorder(t, rng)
            options = {
                "reasoning": rng.choice([None, None, "off", "low", "medium", "high", "max"]),
                "temperature": rng.choice([None, 0.3]),
                "top_p": rng.choice([None, 0.5]),
                "max_tokens": rng.choice([None, 500, 1500, 10**6]),
                "tool_choice": rng.choice([None, None, "required", "lookup"]),
                "stop": rng.choice([None, "END"]),
                "cache": rng.choice([None, True]),
            }
            calls = t.ask(rng.choice(models), **options).tool_calls
            t.answer([call for call in calls if rng.random() < 0.8], rng.choice(["", "[again]"]), rng.random() < 0.2)
