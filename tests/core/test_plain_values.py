"""What is sent is what the values hold now: nothing is kept from an earlier call."""

import copy


def test_dicts_that_are_changed_in_place_are_read_again(client, upstream):
    function = {"name": "f", "arguments": "{}"}
    messages = [
        {"role": "user", "content": "same"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "result"},
        {"role": "assistant", "content": "same"},
        {"role": "user", "content": "last"},
    ]
    tools = [
        {
            "type": "function",
            "function": {"name": "f", "description": "d", "parameters": {"type": "object", "properties": {}}},
        }
    ]
    edits = [(function, "arguments", '{"x":1}'), (messages[2], "content", "other"), (messages[0], "role", "system")]
    for holder, key, value in [({}, "", ""), *edits, (tools[0]["function"], "description", "new")]:
        holder[key] = value
        for given in (messages, copy.deepcopy(messages)):
            client.chat(given, model="chat/m", tools=tools)
            assert (upstream.seen[-1].body["messages"], upstream.seen[-1].body["tools"]) == (messages, tools)
