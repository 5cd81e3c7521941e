"""What Claude Code and Codex send, and what they insist on getting."""

import json

import pytest

from tests.gateway.conftest import HELLO
from tests.gateway.test_fidelity import CLAUDE, changes
from tests.gateway.test_streams import events
from tests.upstream import STOP, call, delta, fail, says, sse, whole

BETA = {"anthropic-beta": "brand-new-2027-01-01, oauth-2025-04-20"}
FUNCTION = {"type": "function", "name": "read", "parameters": {"type": "object", "properties": {}}}
TOOLS = [
    {
        "type": "custom",
        "name": "apply_patch",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
    },
    {"type": "namespace", "name": "mcp__" + "long" * 20, "tools": [FUNCTION]},
]


def test_tokens_are_counted_for_any_backend(gateway, upstream):
    body = {"model": "gemini/m", "messages": [{"role": "user", "content": "word " * 400}]}
    assert 400 < gateway.post("/v1/messages/count_tokens?beta=true", json=body).json()["input_tokens"] < 600
    assert not upstream.seen


def test_claude_codes_system_messages_flags_and_billing_block(serve, upstream):
    """System turns keep their place; a beta flag or cache-breaking billing block does not reach another provider."""
    gateway = serve(upstream.config(providers={"anthropic": {}}))
    messages = [*HELLO, {"role": "system", "content": "Mind the gap."}, {"role": "user", "content": "Go"}]
    for n in range(2):
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cch={n}"},
            {"type": "text", "text": "Be brief."},
        ]
        response = gateway.ask("messages", messages=messages, system=system, headers=BETA)
    assert upstream.seen[0].raw == upstream.seen[1].raw
    assert [m["content"][-13:] for m in upstream.seen[0].body["messages"]] == [
        "Be brief.",
        "Hello",
        "Mind the gap.",
        "Go",
    ]
    assert "anthropic-beta" not in upstream.seen[0].headers
    assert "field: left out the header anthropic-beta" in changes(response)
    upstream.will(CLAUDE)
    for model, roles in (("claude-sonnet-5-6", ["user", "system", "user"]), ("claude-sonnet-4-5", ["user"])):
        gateway.ask("messages", f"anthropic/{model}", messages=messages, headers=BETA)
        assert [message["role"] for message in upstream.seen[-1].body["messages"]] == roles
    assert upstream.seen[-1].headers["anthropic-beta"] == "brand-new-2027-01-01"


def test_cache_marks_move_with_the_caller_and_are_placed_for_one_that_cannot(gateway, upstream):
    upstream.will(CLAUDE)
    talk = [
        {"role": role, "content": [{"type": "text", "text": f"{n}"}]}
        for n in range(12)
        for role in ("user", "assistant")
    ]
    for end in range(9, 24, 2):
        messages = json.loads(json.dumps(talk[:end]))
        for at in (-3, -1):
            messages[at]["content"][0]["cache_control"] = {"type": "ephemeral"}
        gateway.ask("messages", "claude/m", messages=messages)
        assert upstream.seen[-1].body["messages"] == messages
    gateway.ask("chat", "claude/m", messages=talk[:3])
    assert upstream.seen[-1].raw.count(b"cache_control") == 1


def test_a_stream_opens_with_an_estimate_of_its_input_and_ends_with_the_count(gateway, upstream):
    """Claude Code reads the input tokens from the first event, so a zero there would be recorded as the usage."""
    upstream.will(sse(delta("ok"), 0.05, STOP | {"usage": {"prompt_tokens": 777, "completion_tokens": 5}}))
    first, *_, last, _ = events(gateway.ask("messages", stream=True, text="word " * 400))
    assert 400 < first["message"]["usage"]["input_tokens"] < 600
    assert (last["usage"]["input_tokens"], last["usage"]["output_tokens"]) == (777, 5)


@pytest.mark.parametrize("ending", [[delta(tool_calls=[call("read", {})]), STOP], [delta(finish="length")], []])
def test_every_item_is_announced_and_there_is_one_terminal_event(ending, gateway, upstream):
    upstream.will(sse(delta(reasoning="hm"), delta("a"), delta(reasoning="more"), delta("b"), *ending))
    stream, open_item = events(gateway.ask("responses", stream=True, tools=[FUNCTION])), None
    assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
    assert [event["type"] for event in stream[:2]] == ["response.created", "response.in_progress"]
    for event in stream[2:-1]:
        if event["type"] == "response.output_item.added":
            assert open_item is None
            open_item = event["item"]["id"]
        assert (event.get("item_id") or event["item"]["id"]) == open_item
        open_item = None if event["type"] == "response.output_item.done" else open_item
    assert stream[-1]["type"] == f"response.{['failed', 'incomplete', 'completed'][len(ending)]}"
    assert ending or stream[-1]["response"]["error"]["code"] == "server_error"


def test_codex_learns_of_overflow_as_it_expects(gateway, upstream):
    """Codex sees an overflow only as the code `context_length_exceeded` in a stream's last event."""
    upstream.will(fail(400, "prompt is too long"))
    assert gateway.ask("responses").json()["error"]["code"] == "context_length_exceeded"
    # It reads the code only from the stream.
    response = gateway.ask("responses", stream=True, headers={"originator": "codex_exec"})
    assert events(response)[-1]["response"]["error"]["code"] == "context_length_exceeded"


def test_custom_and_namespace_tools_work_on_a_chat_backend(gateway, upstream):
    def calls(seen):
        patch, read = (tool["function"]["name"] for tool in seen.body["tools"])
        assert len(read) <= 64 and "start: X" in seen.body["tools"][0]["function"]["description"]
        return says("", call(patch, {"input": "*** Patch"}), call(read, {}, "call_2", 1))

    upstream.will(calls, says())
    patch, read = output = gateway.ask("responses", tools=TOOLS).json()["output"]
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "apply_patch", "*** Patch")
    assert (read["type"], read["name"], read["namespace"]) == ("function_call", "read", TOOLS[1]["name"])
    results = [{"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "done"} for item in output]
    assert changes(gateway.ask("responses", tools=TOOLS, input=HELLO + output + results)) == []
    sent = upstream.seen[1].body
    assert [c["function"]["name"] for c in sent["messages"][1]["tool_calls"]] == [
        t["function"]["name"] for t in sent["tools"]
    ]
    clash = [FUNCTION | {"name": "n__read"}, {"type": "namespace", "name": "n", "tools": [FUNCTION]}]
    assert "Two tools are named n__read" in gateway.ask("responses", tools=clash).text


def test_they_stay_as_they_are_on_a_responses_backend_also_in_a_stored_turn(gateway, upstream):
    """Custom and namespace tools are neither dropped nor rewritten for a backend that has them."""
    output = [
        {"type": "custom_tool_call", "id": "ctc_1", "call_id": "a", "name": "apply_patch", "input": "*** Patch"},
        {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "b",
            "name": "read",
            "namespace": TOOLS[1]["name"],
            "arguments": "{}",
        },
    ]
    upstream.will(whole({"status": "completed", "output": output}))
    first = gateway.ask("responses", "responses/m", tools=TOOLS).json()
    assert (upstream.seen[0].body["tools"], first["output"]) == (
        TOOLS,
        [item | {"status": "completed"} for item in output],
    )
    results = [{"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "done"} for item in output]
    gateway.ask("responses", "responses/m", tools=TOOLS, input=results, previous_response_id=first["id"])
    assert upstream.seen[1].body["input"][1:] == output + results
