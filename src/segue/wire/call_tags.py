"""Tool calls that are written as text, inside the answer.

Three syntaxes are read. Segue teaches the first to models that have no tool calling of their own. Open models fall
back into any of them.

    Qwen3-Coder  <tool_call><function=ls><parameter=path>src</parameter></function></tool_call>
    Hermes       <tool_call>{"name": "ls", "arguments": {"path": "src"}}</tool_call>
    DeepSeek     like the first, with tags that start with `｜DSML｜`
"""

import re
from collections.abc import Callable, Mapping

import msgspec

from segue.core.inputs import parse_tool_call
from segue.core.json import Json, dumps
from segue.core.messages import ToolCall
from segue.core.tools import Tool
from segue.wire.arguments import parse_argument
from segue.wire.scanning import find_partial_tag, skip_whitespace

_CLOSING_TAGS = {
    "<tool_call>": "</tool_call>",
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",
}
"""The closing tag for each tag that opens a block of calls."""
_OPENING_TAGS = tuple(_CLOSING_TAGS)

_MIN_FENCE = 3
"""In Markdown, this many backticks or tildes open a block of code. Fewer backticks open inline code."""
_MAX_DELIMITER = 8
"""The most backticks or tildes that are read as one delimiter. This limits how much text is kept back."""
_MARKER = re.compile("|".join([f"`{{1,{_MAX_DELIMITER}}}", f"~{{1,{_MAX_DELIMITER}}}", "\n", *_OPENING_TAGS]))
"""Matches all that matters outside a block of calls: a delimiter of code, the end of a line, or an opening tag."""

_FUNCTION_START = re.compile(r'<(?:function=|｜DSML｜invoke name=")(?P<name>[^<>"]{1,200})"?>')
_FUNCTION_END = re.compile("</(?:function|｜DSML｜invoke)>")
_PARAMETER_START = re.compile(r'<(?:parameter=|｜DSML｜parameter name=")(?P<name>[^<>"]{1,200})(?:"[^<>]{0,40})?>')
_PARAMETER_END = re.compile("</(?:｜DSML｜)?parameter>")


def write_call(call: ToolCall) -> str:
    """Write a call as text that `CallTagParser` reads. The syntax is Qwen3-Coder's, which many open models know."""
    lines = ["<tool_call>", f"<function={call.name}>"]
    for name, value in call.arguments.items():
        text = value if isinstance(value, str) else dumps(value).decode()
        lines += [f"<parameter={name}>", text, "</parameter>"]
    lines += ["</function>", "</tool_call>"]
    return "\n".join(lines)


class CallTagParser:
    """Splits an answer into text and tool calls, in linear time. The result is the same however the answer is cut up.

    Text is removed only if it becomes a call. Tags inside Markdown code, and calls of tools that were not offered,
    stay in the text.

    Args:
        tools: The tools that were offered, by the name under which the model knows them.
        on_text: Receives each piece of the text, which may be empty.
        on_call: Receives each call. The call has no id.
    """

    def __init__(
        self, tools: Mapping[str, Tool], on_text: Callable[[str], None], on_call: Callable[[ToolCall], None]
    ) -> None:
        self._tools = tools
        self._on_text = on_text
        self._on_call = on_call
        self._pending = ""
        """The end of the last piece, which may be the beginning of a tag or of a delimiter."""
        self._code_delimiter = ""
        """The backticks or tildes that opened the current Markdown code. It is empty outside code."""
        self._opening_tag = ""
        """The tag that opened the current block of calls. It is empty outside a block."""
        self._block_chunks: list[str] = []

    @staticmethod
    def has_opening_tag(text: str) -> bool:
        """Tell whether a tag that opens a block of calls appears anywhere in `text`."""
        return any(tag in text for tag in _OPENING_TAGS)

    def feed(self, text: str) -> None:
        """Read the next piece of the answer."""
        text = self._pending + text
        self._pending = ""
        position = 0
        while position < len(text):
            position = self._read_block(text, position) if self._opening_tag else self._read_text(text, position)

    def flush(self) -> None:
        """End the answer. A call that is still open becomes an incomplete one, unless only its last tag is missing."""
        pending = self._pending
        self._pending = ""
        if self._opening_tag:
            self._block_chunks.append(pending)
            self._end_block(closing_tag="")
        else:
            self._on_text(pending)

    def _read_text(self, text: str, start: int) -> int:
        """Read text up to a block of calls, or to the end of `text`. Return the position at which to continue."""
        end = find_partial_tag(text, _OPENING_TAGS, start)
        for match in _MARKER.finditer(text, start):
            marker = match[0]
            if marker == "\n":
                if len(self._code_delimiter) < _MIN_FENCE:
                    self._code_delimiter = ""  # Inline code ends with its line.
            elif marker in _OPENING_TAGS:
                if not self._code_delimiter:
                    self._on_text(text[start : match.start()])
                    self._opening_tag = marker
                    return match.end()
            elif match.end() == len(text) and len(marker) < _MAX_DELIMITER:
                end = match.start()  # The next piece may make this delimiter longer.
            else:
                self._apply_code_delimiter(marker)
        self._on_text(text[start:end])
        self._pending = text[end:]
        return len(text)

    def _apply_code_delimiter(self, delimiter: str) -> None:
        """Enter or leave Markdown code, if this run of backticks or tildes does so."""
        opening = self._code_delimiter
        if not opening:
            if delimiter.startswith("`") or len(delimiter) >= _MIN_FENCE:
                self._code_delimiter = delimiter
            return
        closes_fence = len(opening) >= _MIN_FENCE and delimiter.startswith(opening)
        if closes_fence or delimiter == opening:
            self._code_delimiter = ""

    def _read_block(self, text: str, start: int) -> int:
        """Read a block up to its closing tag, or to the end of `text`. Return the position at which to continue."""
        closing_tag = _CLOSING_TAGS[self._opening_tag]
        end = text.find(closing_tag, start)
        if end >= 0:
            self._block_chunks.append(text[start:end])
            self._end_block(closing_tag)
            return end + len(closing_tag)
        end = find_partial_tag(text, (closing_tag,), start)
        self._block_chunks.append(text[start:end])
        self._pending = text[end:]
        return len(text)

    def _end_block(self, closing_tag: str) -> None:
        """Pass on the block's calls. If it has none, or calls an unknown tool, pass it on as text, with its tags."""
        opening_tag = self._opening_tag
        block = "".join(self._block_chunks)
        self._opening_tag = ""
        self._block_chunks = []

        is_json = block.lstrip().startswith("{")
        calls = _parse_json_block(block) if is_json else _parse_xml_block(block, self._tools)
        if calls and all(call.name in self._tools for call in calls):
            for call in calls:
                self._on_call(call)
        else:
            self._on_text(opening_tag + block + closing_tag)


def _parse_json_block(block: str) -> list[ToolCall]:
    """Parse a block that holds one call as JSON. Broken JSON gives an incomplete call, if it names a tool."""
    try:
        fields = msgspec.json.decode(block, type=Json)
    except (msgspec.DecodeError, RecursionError):
        match = re.search(r'"name":\s*"(?P<name>[^"]+)"', block)
        return [ToolCall("", match["name"], {}, incomplete=block)] if match else []
    arguments = fields.get("arguments", fields.get("parameters"))
    return [parse_tool_call("", str(fields.get("name")), arguments)]


def _parse_xml_block(block: str, tools: Mapping[str, Tool]) -> list[ToolCall]:
    """Parse a block of function tags. A function that is not properly closed gives an incomplete call, and the last."""
    calls: list[ToolCall] = []
    position = 0
    while function_tag := _FUNCTION_START.search(block, position):
        name = function_tag["name"].strip()
        properties = tools[name].parameters.get("properties", {}) if name in tools else {}
        arguments, position = _parse_xml_parameters(block, function_tag.end(), properties)
        if not _FUNCTION_END.match(block, position):
            calls.append(ToolCall("", name, {}, incomplete=block[function_tag.end() :]))
            break
        calls.append(ToolCall("", name, arguments))
    return calls


def _parse_xml_parameters(block: str, start: int, properties: Json) -> tuple[Json, int]:
    """Parse the parameter tags of one function. Return the arguments, and the position of what follows them."""
    arguments: Json = {}
    position = skip_whitespace(block, start)
    while start_tag := _PARAMETER_START.match(block, position):
        end_tag = _PARAMETER_END.search(block, start_tag.end())
        if end_tag is None:
            break
        name = start_tag["name"].strip()
        text = block[start_tag.end() : end_tag.start()].removeprefix("\n").removesuffix("\n")
        arguments[name] = parse_argument(text, properties.get(name, {}))
        position = skip_whitespace(block, end_tag.end())
    return arguments, position
