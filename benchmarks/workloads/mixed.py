"""A second workload of 200 messages, which checks that the headline's speed does not rest on its regular shape.

It is a coding session in Chinese. It has lists of content parts, parallel tool calls with nested arguments, assistant
turns without text, and messages from a few characters to many kilobytes. Do not tune Segue to it.
"""

import json
import random

from benchmarks.workloads import STAMP, Json, build_tool, mark_text

_SEED = 7
_MESSAGES = 200
_MAX_STEPS_PER_ROUND = 3
_MAX_PARALLEL_CALLS = 4
_MAX_MESSAGES_PER_ROUND = 2 + _MAX_STEPS_PER_ROUND * (1 + _MAX_PARALLEL_CALLS)
_SIZE_SPREAD = 1.3
"""The sigma of the log-normal distribution of sizes. One text in twenty is over eight times the median."""

_SENTENCES = [
    "这个函数在并发调用时偶尔会返回旧的数据，请帮我查一下原因。",
    "我先读一下相关的文件，再运行测试看看。",
    "问题出在缓存的键上：它没有包含用户的 `tenant_id`。",
    "好的，继续。",
    "测试通过了 ✅，不过日志里还有一条警告：“连接池已满”。",
    "请不要改动公共接口，Windows 上的路径是 C:\\work\\app\\。\n",
]
_CODE_LINES = [
    "def load_orders(user_id: int, *, limit: int = 50) -> list[Order]:",
    '    """读取用户最近的订单。"""',
    '    rows = db.execute("SELECT * FROM orders WHERE user_id = ?", (user_id,))',
    '    pattern = re.compile(r"^\\d{4}-\\d{2}\\s+(\\w+)$")  # 匹配日期',
    '\tif err != nil { return nil, fmt.Errorf("open %q: %w", path, err) }',
    "const total = items.reduce((sum, { price }) => sum + price, 0);",
    "FAILED tests/test_orders.py::test_refund - AssertionError: assert 41.5 == 42",
    "",
]
_TOOL_DESCRIPTIONS = {
    "read_file": "读取文件中的若干行。",
    "edit_file": "替换文件中的文本。",
    "search_code": "在代码中搜索。",
    "run_tests": "运行一个文件的测试。",
    "list_folder": "列出文件夹的内容。",
    "show_diff": "显示尚未提交的改动。",
}


def build_history() -> list[Json]:
    """Build the history, which is the same every time."""
    builder = _HistoryBuilder()
    while len(builder.messages) + _MAX_MESSAGES_PER_ROUND < _MESSAGES:
        builder.add_round()
    while len(builder.messages) < _MESSAGES - 1:
        builder.add_question()
        if len(builder.messages) < _MESSAGES - 1:
            builder.add_answer()
    builder.add_question()
    return builder.messages


def build_tools() -> list[Json]:
    edit = {"type": "object", "properties": {"line": {"type": "integer"}, "text": {"type": "string"}}}
    properties = {
        "path": {"type": "string", "description": "相对于项目根目录的路径。"},
        "reason": {"type": "string"},
        "edits": {"type": "array", "items": edit},
        "dry_run": {"type": "boolean", "default": False},
    }
    schema = {"type": "object", "properties": properties, "required": ["path"], "additionalProperties": False}
    return [
        build_tool(number, name, description, schema)
        for number, (name, description) in enumerate(_TOOL_DESCRIPTIONS.items())
    ]


class _HistoryBuilder:
    """Appends random turns to `messages`."""

    def __init__(self) -> None:
        self._random = random.Random(_SEED)
        self.messages: list[Json] = []
        self.messages.append({"role": "system", "content": self._write_prose(median_sentences=30)})

    def add_round(self) -> None:
        """Add a question, some steps of tool calls, and an answer."""
        self.add_question()
        for _ in range(self._random.randint(0, _MAX_STEPS_PER_ROUND)):
            self._add_tool_step()
        self.add_answer()

    def add_question(self) -> None:
        parts = [{"type": "text", "text": self._write_prose(median_sentences=2)}]
        if self._toss_coin():
            parts.append({"type": "text", "text": f"```python\n{self._write_code(median_lines=8)}\n```"})
        self.messages.append({"role": "user", "content": parts})

    def add_answer(self) -> None:
        self.messages.append({"role": "assistant", "content": self._write_prose(median_sentences=5)})

    def _add_tool_step(self) -> None:
        calls = [self._build_call(index) for index in range(self._random.randint(1, _MAX_PARALLEL_CALLS))]
        comment = self._write_prose(median_sentences=1) if self._toss_coin() else None
        self.messages.append({"role": "assistant", "content": comment, "tool_calls": calls})
        for call in calls:
            output = self._write_code(median_lines=10)
            content = output if self._toss_coin() else [{"type": "text", "text": output}]
            self.messages.append({"role": "tool", "content": content, "tool_call_id": call["id"]})

    def _build_call(self, index: int) -> Json:
        name = self._random.choice(list(_TOOL_DESCRIPTIONS))
        arguments: Json = {"path": f"src/订单/module_{index}.py", "reason": self._write_prose(median_sentences=1)}
        if name == "edit_file":
            arguments["edits"] = [{"line": len(self.messages), "text": self._write_code(median_lines=6)}]
            arguments["dry_run"] = False
        function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
        return {"id": f"call_{STAMP}_{len(self.messages)}_{index}", "type": "function", "function": function}

    def _write_prose(self, median_sentences: int) -> str:
        return mark_text(len(self.messages), "".join(self._pick(_SENTENCES, median_sentences)))

    def _write_code(self, median_lines: int) -> str:
        return mark_text(len(self.messages), "\n".join(self._pick(_CODE_LINES, median_lines)))

    def _pick(self, choices: list[str], median_count: int) -> list[str]:
        count = round(median_count * self._random.lognormvariate(0, _SIZE_SPREAD))
        return self._random.choices(choices, k=max(count, 1))

    def _toss_coin(self) -> bool:
        return self._random.choice((True, False))
