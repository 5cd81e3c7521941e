"""Segue with its default settings, on models of its catalogue. Only the providers' addresses are changed."""

import json
from typing import Any

import segue
from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import API_KEY, MODEL, PROMPT, Json, list_texts

MODELS = {
    "openai-chat": f"openai-chat/{MODEL}",
    "openai-responses": "openai/gpt-6.2-sol",
    "anthropic-messages": "anthropic/claude-sonnet-5-6",
    "gemini": "gemini/gemini-3.8-flash",
}
"""A model for each format."""
CHAT_MODEL = MODELS["openai-chat"]


def build_config(url: str, **settings: Any) -> Json:
    """Build a config in which the provider of each of `MODELS` is at `url`."""
    provider_names = [model.partition("/")[0] for model in MODELS.values()]
    providers = {name: {"base_url": url, "api_key": API_KEY} for name in provider_names}
    providers["openai-chat"] |= {"like": "openai", "api": "openai-chat"}
    return {"providers": providers, **settings}


def open_client(url: str, **settings: Any) -> segue.Client:
    return segue.Client(build_config(url, **settings))


def make_async_call(url: str) -> AsyncCall:
    client = open_client(url)

    async def call() -> str:
        reply = await client.achat(PROMPT, model=CHAT_MODEL)
        return reply.text

    return call


def make_sync_call(url: str) -> SyncCall:
    client = open_client(url)
    return lambda: client.chat(PROMPT, model=CHAT_MODEL).text


def make_stream_call(url: str) -> AsyncCall:
    client = open_client(url)

    async def call() -> str:
        async with client.astream(PROMPT, model=CHAT_MODEL) as stream:
            return "".join([text async for text in stream.text_stream])

    return call


def make_history_call(url: str, tools: list[Json], api: str, as_values: bool = False) -> HistoryCall:
    """Make a call to the model of the format `api`.

    The messages and tools are dicts. With `as_values` they are `Message` and `Tool` values, and every assistant turn
    holds the signed reasoning of another provider.
    """
    client = open_client(url)
    offered_tools: list[Any] = tools
    if as_values:
        offered_tools = [segue.Tool(**tool["function"]) for tool in tools]

    async def send(messages: list[Any]) -> str:
        reply = await client.achat(messages, model=MODELS[api], tools=offered_tools)
        return reply.text

    if not as_values:
        return HistoryCall(send)
    other_api = "gemini" if api == "anthropic-messages" else "anthropic-messages"
    return HistoryCall(send, _MessageConverter(client, MODELS[other_api], tools).convert)


class _MessageConverter:
    """Turns dicts into the `Message` values that a conversation with the model `author` would have left."""

    def __init__(self, client: segue.Client, author: str, tools: list[Any]) -> None:
        self._client = client
        self._author = author
        self._tools = tools
        self._real_reply: segue.Message | None = None

    def convert(self, history: list[Json]) -> list[segue.Message]:
        if self._real_reply is None:
            self._real_reply = self._client.chat(history, model=self._author, tools=self._tools).message
        return [self._convert_message(message, self._real_reply) for message in history]

    def _convert_message(self, message: Json, real_reply: segue.Message) -> segue.Message:
        """Convert a message. An assistant turn gets the origin of the real reply, which says who wrote it."""
        texts = list_texts(message)
        if message["role"] == "tool":
            return segue.Message.of("tool", segue.ToolResult(message["tool_call_id"], "".join(texts)))
        if message["role"] != "assistant":
            return segue.Message.of(message["role"], *texts)
        reasoning = segue.Reasoning("Check the depot.", {"signature": "c2ln" * 80})
        calls = [
            segue.ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls", ())
        ]
        return segue.Message("assistant", (reasoning, *map(segue.Text, texts), *calls), real_reply.origin)
