"""A Responses response as a draft."""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Image, Opaque
from segue.core.replies import Stop, Usage
from segue.wire.openai_chat.decode import stated_cost
from segue.wire.openai_responses.calls import CUSTOM, identified
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

STOPS: dict[str, Stop] = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}
_LIFECYCLE = ("response.created", "response.in_progress", "response.queued", "keepalive", "ping")


class _Response(Struct):
    status: str | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    incomplete_details: Json | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item: Json | None = None
    response: _Response | None = None
    error: Any = None


_event = msgspec.json.Decoder(_Event).decode
_response = msgspec.json.Decoder(_Response).decode


class ResponsesDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft
        self._calls: dict[int | None, PartBuilder] = {}
        self._streamed: set[str] = set()
        """The types of item whose text has come as deltas, and must not be taken again from the finished item."""
        self._done: set[str] = set()
        self._refused = False

    def event(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event, draft = _event(data), self._draft
        kind = event.type
        if kind == "response.output_text.delta" or kind == "response.refusal.delta":
            self._streamed.add("message")
            draft.text(event.delta or "")
        elif kind in (
            "response.reasoning_summary_text.delta",
            "response.reasoning_text.delta",
            "response.reasoning.delta",
        ):
            self._streamed.add("reasoning")
            draft.reasoning(event.delta or "")
        elif kind == "response.function_call_arguments.delta" and event.output_index in self._calls:
            draft.arguments(self._calls[event.output_index], event.delta or "")
        elif kind == "response.output_item.added" and event.item and event.item.get("type") == "function_call":
            self._calls[event.output_index] = self._call(event.item)
        elif kind == "response.output_item.done" and event.item:
            self._done.add(event.item.get("type", ""))
            self._item(event.item, event.output_index)
        elif (
            kind in ("response.completed", "response.incomplete", "response.failed", "response.done") and event.response
        ):
            event.response.status = event.response.status or kind.removeprefix("response.")
            draft.final_payload = data
            self._finish(event.response)
        elif kind in ("error", "response.error") or event.error:
            raise draft.failure(data)
        elif kind not in _LIFECYCLE:
            draft.progress += 1

    def whole(self, data: bytes) -> None:
        response = _response(data)
        if response.output is None:
            raise self._draft.failure(data)
        self._draft.final_payload = data
        self._finish(response)

    def _item(self, item: Json, index: int | None) -> None:
        draft, kind = self._draft, item.get("type", "")
        streamed = kind in self._streamed
        self._streamed.discard(kind)
        if kind == "message":
            for part in item.get("content") or ():
                self._refused |= part.get("type") == "refusal"
                if not streamed:
                    draft.text(part.get("text") or part.get("refusal") or "")
            draft.end_text(_some(item, "id", "phase"))
        elif kind == "reasoning":
            if not streamed:
                summary, content = (
                    "".join(p.get("text") or "" for p in item.get(k) or ()) for k in ("summary", "content")
                )
                draft.reasoning(summary if summary == content else summary + content)
            draft.sign_reasoning({"summary": []} | _some(item, "type", "id", "summary", "content", "encrypted_content"))
            draft.end_reasoning()
        elif kind == "function_call" or (kind == CUSTOM and identified(item)[0] in draft.tools):
            call = self._calls.pop(index, None) or self._call(item)
            if not any(call.chunks):
                draft.arguments(call, {"input": item["input"]} if kind == CUSTOM else item.get("arguments") or "")
            elif isinstance(item.get("arguments"), str) and item["arguments"]:
                call.chunks = [item["arguments"]]
            call.native = identified(item)[1]
            call.cut = item.get("status") == "incomplete"
        elif kind == "image_generation_call" and item.get("result"):
            media_type = f"image/{item.get('output_format') or 'png'}"
            draft.add(Image(base64.b64decode(item["result"]), media_type, native=_some(item, "type", "id", "status")))
        else:
            draft.add(Opaque(item))

    def _call(self, item: Json) -> PartBuilder:
        # A namespace that came through `extra` is no tool of ours, so its calls keep their own names.
        flat = identified(item)[0]
        return self._draft.call(item.get("call_id"), flat if flat in self._draft.tools else item.get("name") or "")

    def _finish(self, response: _Response) -> None:
        draft = self._draft
        if usage := response.usage:
            cache, output = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
            input = usage.get("input_tokens") or 0
            draft.usage = Usage(
                input,
                max(usage.get("output_tokens") or 0, (usage.get("total_tokens") or 0) - input),
                cache.get("cached_tokens") or 0,
                cache.get("cache_write_tokens") or 0,
                output.get("reasoning_tokens") or 0,
            )
            draft.cost = stated_cost(usage)
        if response.error or response.status == "failed":
            raise draft.failure(response.error or {"message": "The response failed"})
        # Some servers never announce an item as done, and give it only here.
        streamed = set(self._streamed)
        for index, item in enumerate(response.output or ()):
            if item.get("type", "") not in self._done:
                self._streamed |= streamed
                self._item(item, index)
        draft.finish((response.incomplete_details or {}).get("reason") or response.status, STOPS)
        if self._refused:
            draft.stop = "content_filter"


def _some(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key)}
