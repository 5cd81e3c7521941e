"""Tool calls written as text: the format that Segue teaches, and those that open models fall back into."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from segue.core.errors import ServerError
from segue.core.inputs import parse_tool_call
from segue.core.json import Json, dumps
from segue.core.messages import ToolCall
from segue.core.tools import Tool
from segue.wire.arguments import typed
from segue.wire.think_tags import held_back

_CLOSERS = {
    "<tool_call>": "</tool_call>",
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",
}
_OPENERS = tuple(_CLOSERS)
_RUN = 8
_MARK = re.compile("|".join([f"`{{1,{_RUN}}}", f"~{{1,{_RUN}}}", "\n", *_OPENERS]))
_FUNCTION = re.compile(r'<(?:function=|｜DSML｜invoke name=")([^<>"]{1,200})"?>')
_FUNCTION_END = re.compile("</(?:function|｜DSML｜invoke)>")
_PARAMETER = re.compile(r'<(?:parameter=|｜DSML｜parameter name=")([^<>"]{1,200})(?:"[^<>]{0,40})?>')
_PARAMETER_END = re.compile("</(?:｜DSML｜)?parameter>")


def write_call(call: ToolCall) -> str:
    """A call in the format that `CallTags` reads. It is Qwen3-Coder's, which many open models have seen."""
    values = {name: v if isinstance(v, str) else dumps(v).decode() for name, v in call.arguments.items()}
    parameters = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in values.items())
    return f"<tool_call>\n<function={call.name}>\n{parameters}</function>\n</tool_call>"


class CallTags:
    """Splits an answer into text and calls, however it is cut into pieces, in linear time.

    What is hidden is what is run: tags in code, and calls of tools that were not offered, stay text.
    """

    def __init__(self, tools: Mapping[str, Tool], text: Callable[[str], None], call: Callable[[ToolCall], None]):
        self._tools, self._text, self._call = tools, text, call
        self._held = ""
        self._code = ""
        """The run of backticks or tildes that opened the code that we are in."""
        self._opener = ""
        self._body: list[str] = []

    def feed(self, text: str) -> None:
        text, self._held = self._held + text, ""
        at = 0
        while at < len(text):
            at = self._inside(text, at) if self._opener else self._outside(text, at)

    def _outside(self, text: str, start: int) -> int:
        end = max(held_back(text, _OPENERS), start)
        for found in _MARK.finditer(text, start):
            mark = found[0]
            if mark == "\n":
                self._code = self._code if len(self._code) >= 3 else ""
            elif mark in _CLOSERS:
                if not self._code:
                    self._text(text[start : found.start()])
                    self._opener = mark
                    return found.end()
            elif found.end() == len(text) and len(mark) < _RUN:
                end = found.start()
            elif not self._code:
                self._code = mark if mark[0] == "`" or len(mark) >= 3 else ""
            elif mark == self._code or (len(self._code) >= 3 and mark.startswith(self._code)):
                self._code = ""
        self._text(text[start:end])
        self._held = text[end:]
        return len(text)

    def _inside(self, text: str, at: int) -> int:
        closer = _CLOSERS[self._opener]
        if (end := text.find(closer, at)) >= 0:
            self._body.append(text[at:end])
            self._end(closer)
            return end + len(closer)
        end = max(held_back(text, (closer,)), at)
        self._body.append(text[at:end])
        self._held = text[end:]
        return len(text)

    def _end(self, closer: str) -> None:
        opener, body = self._opener, "".join(self._body)
        self._opener, self._body = "", []
        calls = _json_call(body) if body.lstrip().startswith("{") else _xml_calls(body, self._tools)
        if calls and all(call.name in self._tools for call in calls):
            for call in calls:
                self._call(call)
        else:
            self._text(opener + body + closer)

    @staticmethod
    def refuse_stranded(reasoning: str) -> None:
        """Fail a turn that is empty but for a call in its reasoning: that is never run, so the model is asked again."""
        if any(opener in reasoning for opener in _OPENERS):
            raise ServerError("The model wrote a tool call inside its reasoning, and gave no answer", status=200)

    def flush(self) -> None:
        """End the answer. A call that is still open comes out as incomplete, unless only its last tag is missing."""
        held, self._held = self._held, ""
        if self._opener:
            self._body.append(held)
            self._end("")
        else:
            self._text(held)


def _json_call(body: str) -> list[ToolCall]:
    try:
        data = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        named = re.search(r'"name":\s*"([^"]+)"', body)
        return [ToolCall("", named[1], {}, body)] if named else []
    return [parse_tool_call("", str(data.get("name")), data.get("arguments", data.get("parameters")))]


def _xml_calls(body: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    at = 0
    while function := _FUNCTION.search(body, at):
        name, at = function[1].strip(), function.end()
        properties = tools[name].parameters.get("properties", {}) if name in tools else {}
        arguments: Json = {}
        while parameter := _PARAMETER.match(body, at := _past_spaces(body, at)):
            if not (end := _PARAMETER_END.search(body, parameter.end())):
                break
            value = body[parameter.end() : end.start()].removeprefix("\n").removesuffix("\n")
            key, at = parameter[1].strip(), end.end()
            arguments[key] = typed(value, properties.get(key, {}))
        if not _FUNCTION_END.match(body, at):
            return [*calls, ToolCall("", name, {}, body[function.end() :])]
        calls.append(ToolCall("", name, arguments))
    return calls


def _past_spaces(text: str, at: int) -> int:
    while text[at : at + 1].isspace():
        at += 1
    return at
