"""Segue with default settings, on catalogue models whose address alone is changed."""

import itertools
from typing import Any

import segue
from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import KEY, MODEL, PROMPT, functions, history, tools

MODELS = {
    "openai-chat": f"openai-chat/{MODEL}",
    "openai-responses": "openai/gpt-6.2-sol",
    "anthropic-messages": "anthropic/claude-sonnet-5-6",
    "gemini": "gemini/gemini-3.8-flash",
}
CHAT = MODELS["openai-chat"]


def config(url: str, **settings: Any) -> dict[str, Any]:
    """A config in which each of `MODELS` is at `url`."""
    providers = {model.partition("/")[0]: {"base_url": url, "api_key": KEY} for model in MODELS.values()}
    providers["openai-chat"] |= {"like": "openai", "api": "openai-chat"}
    return {"providers": providers, **settings}


def client(url: str, **settings: Any) -> "segue.Client":
    return segue.Client(config(url, **settings))


def small(url: str) -> Call:
    chat = client(url).achat

    async def call() -> str:
        return (await chat(PROMPT, model=CHAT)).text

    return call


def small_sync(url: str) -> SyncCall:
    chat = client(url).chat
    return lambda: chat(PROMPT, model=CHAT).text


def _written_by(api: str) -> list[segue.Message]:
    """The history as the model of a format would have left it, with its own reasoning on every turn."""
    from segue.core.inputs import to_messages
    from segue.core.messages import Origin

    provider, _, model = MODELS[api].partition("/")
    origin, thought = Origin(provider, model, api=api), segue.Reasoning("Check the depot.", {"signature": "c2ln" * 80})
    return [
        segue.Message("assistant", (thought, *message.parts), origin) if message.role == "assistant" else message
        for message in to_messages(history())
    ]


def long(url: str, api: str = "openai-chat", given: str = "kept") -> Call:
    """As in a conversation, `kept` messages or `dicts` with a new question; or else all `new` messages."""
    chat = client(url).achat
    messages = _written_by("gemini" if api == "anthropic-messages" else "anthropic-messages")
    offered: Any = tools() if given == "dicts" else [segue.Tool(**function) for function in functions()]
    kept, dicts, numbers = messages[:-1] if given == "kept" else [], history(), itertools.count()

    async def call() -> str:
        sent: Any = [*dicts[:-1], {"role": "user", "content": f"{dicts[-1]['content']} {next(numbers)}"}]
        if given != "dicts":
            sent = kept + [segue.Message(m.role, m.parts, m.origin) for m in messages[len(kept) :]]
        return (await chat(sent, model=MODELS[api], tools=offered)).text

    return call


def stream(url: str) -> Call:
    astream = client(url).astream

    async def call() -> str:
        async with astream(PROMPT, model=CHAT) as events:
            return "".join([text async for text in events.text_stream])

    return call
