"""How often the evidence for a question is in view, when a conversation is cut to a tenth of its size.

The view is what a model is really sent. No model writes the summaries here, so `summary` shows what the digest and the
recent turns keep. A real summary would add what it happens to mention.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import segue
from benchmarks import conversations
from benchmarks.conversations import Conversation
from benchmarks.harness.arguments import build_parser
from benchmarks.harness.tables import print_table
from segue.testing import ScriptedModel

_SHRINK_FACTOR = 10

_CONVERSATIONS: dict[str, Callable[[int], Conversation]] = {
    "Chat, English": lambda seed: conversations.chat(seed, turns=700),
    "Chat, Chinese": lambda seed: conversations.chat(seed, turns=700, chinese=True),
    "Coding, with tool output": lambda seed: conversations.coding(seed, turns=110),
}


class Strategy(NamedTuple):
    """A way to fit a history, which is one column of the table."""

    title: str
    fit: Literal["recall", "window", "summary"]
    embedder: str | None = None


def _count_tokens(messages: Sequence[segue.Message]) -> int:
    with ScriptedModel() as model:
        session = model.client().session()
        session.add(messages)
        return session.tokens


def _ask_questions(conversation: Conversation, window: int, strategy: Strategy) -> list[bool]:
    """Ask each question after the conversation, and say for each whether the model was sent its evidence."""
    purposes = {"embed": strategy.embedder} if strategy.embedder else {}
    config = {"providers": {"scripted": {"defaults": {"window": window}}}, "purposes": purposes}
    hits = []
    with ScriptedModel(then="") as model:
        session = model.client(config).session(fit=strategy.fit)
        session.add(conversation.messages)
        for question in conversation.questions:
            if strategy.embedder:
                # Each fork would embed the whole history again, which takes seconds.
                session.send(question.text)
            else:
                fork = session.fork()
                fork.send(question.text)
                fork.delete()
            hits.append(question.evidence in _join_texts(model.requests[-1].messages))
            model.requests.clear()
    return hits


def _join_texts(messages: list[segue.Message]) -> str:
    parts = [part for message in messages for part in message.parts]
    return "\n".join(part.text for part in parts if isinstance(part, segue.Text | segue.ToolResult))


def _measure(title: str, seeds: list[int], strategies: list[Strategy]) -> list[list[object]]:
    """Measure one kind of conversation, and return a row for exact questions and a row for reworded ones."""
    hits: defaultdict[tuple[bool, Strategy], list[bool]] = defaultdict(list)
    for seed in seeds:
        conversation = _CONVERSATIONS[title](seed)
        tokens = _count_tokens(conversation.messages)
        for strategy in strategies:
            results = _ask_questions(conversation, tokens // _SHRINK_FACTOR, strategy)
            for question, is_hit in zip(conversation.questions, results, strict=True):
                hits[question.exact, strategy].append(is_hit)

    rows = []
    for exact, wording in ((True, "exact facts"), (False, "reworded")):
        columns = [hits[exact, strategy] for strategy in strategies]
        shares = [f"{column.count(True) / len(column):.0%}" for column in columns]
        rows.append([f"{title}: {wording}", tokens, len(columns[0]), *shares])
    return rows


def main() -> None:
    parser = build_parser("retention", __doc__, quick_help="only the first seed")
    parser.add_argument("--embed", metavar="MODEL", help="add a column for recall with this embedder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    options = parser.parse_args()
    seeds = options.seeds[:1] if options.quick else options.seeds

    strategies = [Strategy("recall (default)", "recall"), Strategy("window", "window"), Strategy("summary", "summary")]
    notes = ["Target for exact facts: 95% by default. Each question is asked in a fork of the conversation."]
    if options.embed:
        strategies.append(Strategy("recall with embeddings", "recall", options.embed))
        notes.append("With embeddings, the questions are asked one after another in the same session.")

    rows = [row for title in _CONVERSATIONS for row in _measure(title, seeds, strategies)]
    header = ["Evidence in view", "Tokens", "Questions", *(strategy.title for strategy in strategies)]
    print_table(header, rows, *notes)


if __name__ == "__main__":
    main()
