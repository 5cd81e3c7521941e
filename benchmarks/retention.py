"""How much of the evidence for a question is in view when a conversation is cut to a tenth of its size.

    python -m benchmarks.retention [--embed MODEL]

The view is what a model is really sent. No model writes the summaries here, so `summary` shows what its digest and its
recent turns keep; a real summary would add what it happens to mention.
"""

import argparse
from collections.abc import Iterable, Sequence

import segue
from benchmarks import conversations, table
from segue.core import tokens
from segue.handoff.quoting import quotable_text
from segue.testing import ScriptedModel

_SETS = {
    "Chat, English": lambda seed: conversations.chat(seed, 700),
    "Chat, Chinese": lambda seed: conversations.chat(seed, 700, chinese=True),
    "Coding, with tool output": lambda seed: conversations.coding(seed, 110),
}


def views(
    history: Sequence[segue.Message], questions: Iterable[str], window: int, fit: str, embed: str | None = None
) -> Iterable[str]:
    """What the model sees for each question, asked right after the history."""
    with ScriptedModel(then="") as model:
        facts = {"defaults": {"window": window}}
        client = model.client({"providers": {"scripted": facts}, "purposes": {"embed": embed} if embed else {}})
        session = client.session(fit=fit)  # type: ignore[arg-type]
        session.add(history)
        index = client.shelf._loaded[session.id].index
        for question in questions:
            fork = session.fork()
            client.shelf._loaded[fork.id].index = index  # The forks are alike, so its passages are embedded only once.
            fork.send(question)
            yield "\n".join(map(quotable_text, model.requests[-1].messages))
            fork.delete()
            model.requests.clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embed", metavar="MODEL", help="add a column for recall with this embedder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    args = parser.parse_args()
    columns = {"recall (default)": ("recall", None), "window": ("window", None), "summary": ("summary", None)}
    columns |= {"recall with embeddings": ("recall", args.embed)} if args.embed else {}
    rows = []
    for name, make in _SETS.items():
        found: dict[tuple[bool, str], list[bool]] = {}
        for history, questions in map(make, args.seeds):
            size = sum(map(tokens.estimate_message, history))
            for column, (fit, embed) in columns.items():
                shown = views(history, [question.text for question in questions], size // 10, fit, embed)
                for question, view in zip(questions, shown, strict=True):
                    found.setdefault((question.exact, column), []).append(question.evidence in view)
        for exact, wording in ((True, "exact facts"), (False, "reworded")):
            shares = [f"{sum(hits) / len(hits):.0%}" for hits in (found[exact, column] for column in columns)]
            rows.append([f"{name}: {wording}", size, len(found[exact, "window"]), *shares])
    table.show(["Evidence in view", "Tokens", "Questions", *columns], rows, "Target for exact facts: 95% by default.")


if __name__ == "__main__":
    main()
