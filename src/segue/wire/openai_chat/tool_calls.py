"""Puts the tool calls of a Chat Completions response together from their fragments.

OpenAI gives each call its own `index`, and sends the id and the name once. Servers that imitate it break each of these
rules: parallel calls may share an index or have none, ids may be missing, and the name may come late or be repeated.
"""

from typing import Any

import msgspec

from segue.core.errors import ServerError
from segue.core.json import Json
from segue.wire.reply_builder import PartBuilder, ReplyBuilder


class ToolCallAssembler:
    """Decides to which call each fragment belongs, and adds it to the reply."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._calls_by_index: dict[int | None, PartBuilder] = {}
        """The latest call under each index."""

    def read(self, tool_calls: Any, is_whole: bool) -> None:
        """Read a `tool_calls` field. `is_whole` says that the response is not streamed, so each entry is a whole call.

        The field should be a list of fragments. Moonshot sometimes nests it, wraps it, or encodes it as a string.
        """
        if isinstance(tool_calls, str):
            tool_calls = msgspec.json.decode(tool_calls)
        if isinstance(tool_calls, list):
            for entry in tool_calls:
                self.read(entry, is_whole)
        elif "tool_calls" in tool_calls:
            self.read(tool_calls["tool_calls"], is_whole)
        else:
            self._read_fragment(tool_calls, is_whole)

    def _read_fragment(self, fragment: Json, is_whole: bool) -> None:
        function = _unwrap_function(fragment)
        function = _unwrap_function(function)  # Some servers wrap it twice.
        if fragment.get("type") == "custom":
            return
        call = self._find_or_start_call(fragment, function, is_whole)
        if "extra_content" in fragment:
            call.native = {"extra_content": fragment["extra_content"]}
        arguments = function.get("arguments")
        if arguments:
            self._builder.add_arguments(call, arguments)

    def _find_or_start_call(self, fragment: Json, function: Json, is_whole: bool) -> PartBuilder:
        """Return the call that a fragment belongs to. A new id starts a call, and so may a name without a new id."""
        index = fragment.get("index")
        call_id = fragment.get("id")
        name = function.get("name")
        current = self._calls_by_index.get(index)
        if current and name and not current.name:
            current.name = name  # The name has come after the call's first fragment.
            return current

        has_new_id = call_id and (current is None or current.id != call_id)
        if is_whole:
            call = self._builder.start_tool_call(call_id, name or "")
        elif name and (has_new_id or current is None or _starts_another_call(current, function)):
            call = self._builder.start_tool_call(call_id, name)
        elif has_new_id:
            # Without a name, this may be more of an earlier call, under another index.
            call = self._find_call_by_id(call_id) or self._builder.start_tool_call(call_id, "")
        else:
            return current or self._get_only_call()
        self._calls_by_index[index] = call
        return call

    def _find_call_by_id(self, call_id: str | None) -> PartBuilder | None:
        return next((call for call in self._builder.tool_calls if call.id == call_id), None)

    def _get_only_call(self) -> PartBuilder:
        """Return the call for a fragment that has no id, no name and an unknown index. There must be only one."""
        if len(self._builder.tool_calls) != 1:
            raise ServerError("A fragment of a tool call matches none of the calls that are open")
        return self._builder.tool_calls[0]


def _unwrap_function(fields: Json) -> Any:
    """Return the field `function`, decoded if it is a string. Without that field, return `fields` itself."""
    function = fields.get("function") or fields
    return msgspec.json.decode(function) if isinstance(function, str) else function


def _starts_another_call(current: PartBuilder, function: Json) -> bool:
    """Tell whether a fragment with a name starts a new call. Some servers repeat the name in each fragment of a call.

    With the same name, it does so only if it opens a JSON object while the current call's arguments are complete.
    """
    if function["name"] != current.name:
        return True
    arguments = function.get("arguments")
    opens_object = isinstance(arguments, dict) or (isinstance(arguments, str) and arguments.startswith("{"))
    if not opens_object:
        return False
    if not current.chunks[-1].rstrip().endswith("}"):
        return False  # This saves parsing all the arguments again for most fragments.
    try:
        msgspec.json.decode("".join(current.chunks))
    except msgspec.DecodeError:
        return False
    return True
