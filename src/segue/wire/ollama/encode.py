"""A view as a request to /api/chat."""

from msgspec import Raw

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.messages import Image, Message, Reasoning, Text, ToolCall
from segue.core.views import View
from segue.wire.encoding import rename_options, result_of, result_text

_NAMES = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "num_predict", "stop": "stop"}


def encode(view: View, model: Model, stream: bool) -> Json:
    messages: list[Raw] = []
    calls: list[ToolCall] = []
    for message in view.messages:
        if message.role == "tool":
            messages.append(_result(message, calls.pop(0)))
        else:
            messages.append(_message(message))
            calls = list(message.tool_calls)
    options = rename_options(view.options, _NAMES) | ({"num_ctx": model.facts.window} if model.facts.window else {})
    # `truncate` would drop old messages to make room, and `shift` the start of the prompt while it generates.
    body: Json = {"model": model.id, "messages": messages, "stream": stream, "truncate": False, "shift": False}
    body["options"] = options
    if view.tools and view.options.get("tool_choice") != "none":  # There is no field for a choice.
        functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in view.tools]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    if view.schema:
        body["format"] = view.schema
    return body


def _message(message: Message) -> Raw:
    texts = [part.text for part in message.parts if type(part) is Text]
    wire: Json = {
        "thinking": "".join([part.text for part in message.parts if type(part) is Reasoning]),
        "images": [part.data for part in message.parts if type(part) is Image],
        "tool_calls": [
            {"id": c.id, "function": {"name": c.name, "arguments": c.arguments}} for c in message.tool_calls
        ],
    }
    content = ("" if message.role == "assistant" else "\n\n").join(texts)
    return Raw(dumps({"role": message.role, "content": content} | {key: value for key, value in wire.items() if value}))


def _result(message: Message, call: ToolCall) -> Raw:
    content = result_text(result_of(message))
    return Raw(dumps({"role": "tool", "content": content, "tool_name": call.name, "tool_call_id": call.id}))
