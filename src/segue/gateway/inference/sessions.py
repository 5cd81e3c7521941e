"""Sessions that the gateway keeps for its callers, who name them in the header `x-segue-session`.

A session is stored under the name of the key that made it, so no other key can reach it.
"""

from msgspec.structs import replace

from segue.agent.turn import TurnInput
from segue.core.errors import InputError
from segue.core.events import Sink
from segue.core.messages import Message, Part, ToolCall, ToolResult, leading_system_messages
from segue.core.offload import offload_if
from segue.core.replies import Reply
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.inference.call import InferenceCall
from segue.gateway.inference.chat_request import ChatRequest

_SESSION_HEADER = b"x-segue-session"
_MAX_NAME_LENGTH = 200


def names_session(call: InferenceCall) -> bool:
    """Tell whether a request is a turn of a session."""
    return bool(call.exchange.headers.get(_SESSION_HEADER))


async def load_session_history(call: InferenceCall, parsed: ParsedRequest) -> list[Message]:
    """Load the messages of the session that a request names."""
    return await call.client.session(_make_session_id(call, parsed)).amessages()


async def run_session_turn(call: InferenceCall, chat: ChatRequest, sink: Sink | None) -> Reply:
    """Run one turn of the named session. System messages at the start of the request replace the session's."""
    parsed = chat.parsed
    system_messages = leading_system_messages(parsed.messages)
    system = "\n\n".join(message.text for message in system_messages)
    options = chat.request.options
    session = call.client.session(_make_session_id(call, parsed), system=system or None, user=options.get("user"))

    has_results = any(message.role == "tool" for message in parsed.messages)
    open_calls = _find_last_calls(await session.amessages()) if has_results else []
    new_messages = await offload_if(call.is_large, _copy_for_store, parsed.messages[len(system_messages) :], open_calls)

    # The session places the cache marks itself. The caller's would add up over the turns.
    unknown_names = tuple(name for name in parsed.passthrough.unknown_names if name != "cache_control")
    passthrough = replace(parsed.passthrough, unknown_names=unknown_names)
    options = options | {"tools": parsed.tools}
    turn = TurnInput(new_messages, options, parsed.schema, passthrough, call.key.budgets, runs_tools=False)
    return await session.run_turn(turn, sink)


def _make_session_id(call: InferenceCall, parsed: ParsedRequest) -> str:
    name = call.exchange.get_header(_SESSION_HEADER)
    if len(name) > _MAX_NAME_LENGTH or parsed.previous_response_id:
        raise InputError(
            f"x-segue-session takes up to {_MAX_NAME_LENGTH} characters, and does not go with previous_response_id."
        )
    return f"gateway:{call.key.name}:session:{name}"


def _find_last_calls(history: list[Message]) -> list[ToolCall]:
    """List the tool calls of the last assistant message."""
    for message in reversed(history):
        if message.role == "assistant":
            return list(message.tool_calls)
    return []


def _copy_for_store(messages: list[Message], open_calls: list[ToolCall]) -> list[Message]:
    """Copy the messages of a turn, and give each result the id of its call.

    A copy has no `Original`. So a message is sent in the same way now as in later turns, when it comes from the store.
    """
    return [message.with_parts([_pair_with_call(part, open_calls) for part in message.parts]) for message in messages]


def _pair_with_call(part: Part, open_calls: list[ToolCall]) -> Part:
    """Give a result the id of the first open call that it answers, and remove that call from the list.

    Gemini's callers may give a result only the name of its tool.
    """
    if not isinstance(part, ToolResult):
        return part
    for index, call in enumerate(open_calls):
        if part.call_id in (call.id, call.name):
            del open_calls[index]
            return replace(part, call_id=call.id)
    return part
