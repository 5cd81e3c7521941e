"""The example programs, on a scripted model."""

import importlib

import pytest

import segue
from segue.testing import Call, Fault, ScriptedModel
from tests.memory.test_memories import EMBED

PLAN = {"subtasks": [{"id": "a", "expert": "analyst", "instructions": "Study the readers."}]}


@pytest.mark.parametrize(
    ("name", "script", "printed"),
    [
        (
            "support_agent",
            [Call("order_status", {"order": "A-17"}), "Lost.", Call("escalate"), "Refunded."],
            "anthropic/claude-sonnet-5-6: Refunded.",
        ),
        ("key_pool", [Fault("quota"), "Scattering."], "anthropic/claude-sonnet-5-6: ok"),
        ("team", [PLAN, "They like series.", "Suggest sequels."], "analyst: Study the readers."),
        (
            "memory",
            [
                "Noted.",
                {"facts": [{"text": "Ada is allergic to peanuts."}]},
                lambda seen: seen.messages[-1].text,
                {"facts": []},
            ],
            "- Ada is allergic",
        ),
    ],
)
def test_an_example_runs(name, script, printed, capsys, sqlite_url):
    example = importlib.import_module(f"examples.{name}")
    with ScriptedModel(*script) as model:
        example.main(model.client(getattr(example, "CONFIG", {}) | {"store": sqlite_url, "purposes": EMBED}))
    assert (printed in capsys.readouterr().out, len(model.steps)) == (True, 0)


def test_memories_can_live_in_chroma(tmp_path, capsys):
    from examples import chroma_memories

    with segue.Client({"purposes": EMBED}, memories=chroma_memories.ChromaMemories(str(tmp_path))) as client:
        chroma_memories.main(client)
        assert capsys.readouterr().out == "Ada keeps bees.\n"
        assert (client.memory.search("honey", user="bob"), client.memory.clear(user="ada")) == ([], 2)
