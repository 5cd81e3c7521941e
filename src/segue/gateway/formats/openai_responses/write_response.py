"""Writing a reply as a Responses response. The reasoning envelope travels as a reasoning item's encrypted content."""

from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque, ToolCall
from segue.core.records import Usage
from segue.core.replies import Reply
from segue.gateway.errors import HttpError
from segue.gateway.formats.fields import drop_fields
from segue.gateway.formats.openai_errors import build_openai_error
from segue.gateway.formats.openai_responses.ids import RESPONSE_ID_PREFIX, make_item_id
from segue.gateway.formats.parsed_request import DeclaredTool, ParsedRequest
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE
from segue.gateway.formats.response_writer import BlockKind, ResponseWriter, decode_provider_fields, encode_arguments
from segue.wire.openai_responses.calls import CUSTOM_TOOL_CALL
from segue.wire.openai_responses.encode import API

_DELTA_EVENT = b'event: response.%s.delta\ndata: {"type":"response.%s.delta","sequence_number":%d,%s,"delta":%s}\n\n'
"""A stream is mostly deltas, so they are filled into this template, which is faster than encoding a dict."""


class ResponsesWriter(ResponseWriter):
    """Writes a reply as output items. A stream announces, fills and ends each item, and has exactly one last event."""

    api = API
    build_error_body = staticmethod(build_openai_error)

    def __init__(self, request: ParsedRequest) -> None:
        super().__init__(request)
        self._sequence_number = 0
        self._items: list[Json] = []
        """The items that are complete. Their number is the index of the open item."""
        self._open_item: Json = {}
        self._position: Json = {}
        """The fields by which an event says which item, and which part of it, the event is about."""
        self._encoded_position = b""
        """The same fields for a delta, as JSON without braces."""

    def start(self, input_tokens: int) -> None:
        response = self._build_response("in_progress")
        self._emit_event("created", response=response)
        self._emit_event("in_progress", response=response)

    def write_block_start(self, kind: BlockKind) -> None:
        if kind == "text":
            item_id = self._make_item_id("msg")
            self._start_item(
                {"type": "message", "id": item_id, "role": "assistant", "status": "in_progress", "content": []}
            )
            self._position["content_index"] = 0
            self._emit_event("content_part.added", **self._position, part=_build_text_part(""))
            delta_fields: Json = self._position | {"logprobs": []}
        else:
            self._start_item({"type": "reasoning", "id": self._make_item_id("rs"), "summary": []})
            self._position["summary_index"] = 0
            self._emit_event("reasoning_summary_part.added", **self._position, part=_build_summary_part(""))
            delta_fields = self._position
        self._encoded_position = dumps(delta_fields)[1:-1]

    def write_delta(self, kind: BlockKind, text: str) -> None:
        name = b"output_text" if kind == "text" else b"reasoning_summary_text"
        self.output.append(_DELTA_EVENT % (name, name, self._sequence_number, self._encoded_position, dumps(text)))
        self._sequence_number += 1

    def write_block_end(self, kind: BlockKind, text: str, native: Json) -> None:
        if kind == "text":
            part = _build_text_part(text)
            self._emit_event("output_text.done", **self._position, text=text, logprobs=[])
            self._emit_event("content_part.done", **self._position, part=part)
            phase = {"phase": native["phase"]} if "phase" in native else {}
            self._end_item(status="completed", content=[part], **phase)
        else:
            part = _build_summary_part(text)
            self._emit_event("reasoning_summary_text.done", **self._position, text=text)
            self._emit_event("reasoning_summary_part.done", **self._position, part=part)
            self._end_item(summary=[part] if text else [], encrypted_content=self.make_envelope())

    def write_part(self, part: Media | Opaque) -> None:
        if isinstance(part, Opaque):
            item = part.native
        else:
            item_id = self._make_item_id("ig")
            item = {"type": "image_generation_call", "id": item_id, "status": "completed", "result": part.data}
            if self.is_same_format and part.native:
                item |= part.native
        self._start_item(item)
        self._end_item()

    def finish(self, reply: Reply) -> Json:
        envelope = self.make_envelope(reply)
        if envelope != EMPTY_ENVELOPE:
            item_id = self._make_item_id("rs")
            self._start_item({"type": "reasoning", "id": item_id, "summary": [], "encrypted_content": envelope})
            self._end_item()
        for call in reply.message.tool_calls:
            self._write_call(call)

        usage = _build_usage(reply.usage)
        if reply.stop in ("stop", "tool_calls"):
            response = self._build_response("completed", usage=usage)
        else:
            details = {"reason": self._choose_incomplete_reason(reply)}
            response = self._build_response("incomplete", usage=usage, incomplete_details=details)

        provider_fields = decode_provider_fields(reply)
        provider_response = provider_fields.get("response", provider_fields)  # A stream's last event wraps it.
        response = drop_fields(provider_response, ("output_text",)) | response
        self._copy_text_details(provider_response.get("output") or [])
        self._emit_event(response["status"], response=response)
        return response

    def write_heartbeat(self) -> None:
        if self._sequence_number == 0:
            super().write_heartbeat()
        else:
            # Codex does not count a comment as a sign of life.
            self._emit_event("in_progress", response=self._build_response("in_progress"))

    def write_error(self, error: HttpError) -> None:
        if self._sequence_number == 0:
            self.start(input_tokens=0)
        details = build_openai_error(error)["error"]
        response = self._build_response("failed", error={"code": details["code"], "message": details["message"]})
        self._emit_event("failed", response=response)

    def _write_call(self, call: ToolCall) -> None:
        """Write a call under the name, and as the kind of tool, that the caller declared."""
        tool = self.request.declared_tools.get(call.name) or DeclaredTool(call.name)
        item: Json = {"id": self._make_item_id("fc"), "call_id": call.id, "name": tool.name, "status": "in_progress"}
        if tool.namespace:
            item["namespace"] = tool.namespace
        if self.is_same_format and call.native:
            item |= call.native

        is_complete = call.incomplete is None
        if tool.is_custom and is_complete:
            item["type"] = CUSTOM_TOOL_CALL
            field = "input"
            value = _encode_custom_input(call)
        else:
            item["type"] = "function_call"
            field = "arguments"
            value = encode_arguments(call)

        event_name = f"{item['type']}_{field}"
        self._start_item(item | {field: ""})
        self._emit_event(f"{event_name}.delta", **self._position, delta=value)
        self._emit_event(f"{event_name}.done", **self._position, name=tool.name, **{field: value})
        self._end_item(status="completed" if is_complete else "incomplete", **{field: value})

    def _choose_incomplete_reason(self, reply: Reply) -> str:
        if self.is_same_format and reply.raw_stop is not None and reply.raw_stop != "completed":
            return reply.raw_stop
        return "content_filter" if reply.stop == "content_filter" else "max_output_tokens"

    def _copy_text_details(self, provider_items: list[Json]) -> None:
        """Copy annotations and logprobs from the provider's messages to the output items that have the same text."""
        provider_parts = {part.get("text"): part for part in map(_find_only_part, provider_items)}
        for part in map(_find_only_part, self._items):
            provider_part = provider_parts.get(part.get("text"), {})
            part.update(drop_fields(provider_part, ("type",)))

    def _start_item(self, item: Json) -> None:
        self._emit_event("output_item.added", output_index=len(self._items), item=item)
        self._open_item = item
        self._position = {"item_id": item.get("id"), "output_index": len(self._items)}

    def _end_item(self, **final_fields: object) -> None:
        item = self._open_item | final_fields
        self._emit_event("output_item.done", output_index=len(self._items), item=item)
        self._items.append(item)

    def _make_item_id(self, prefix: str) -> str:
        return make_item_id(prefix, self.response_id, len(self._items))

    def _emit_event(self, name: str, /, **fields: object) -> None:
        if self.request.stream:
            event_type = f"response.{name}"
            self.emit({"type": event_type, "sequence_number": self._sequence_number, **fields}, event_type)
            self._sequence_number += 1

    def _build_response(self, status: str, **fields: object) -> Json:
        return {
            "id": f"{RESPONSE_ID_PREFIX}{self.response_id}",
            "object": "response",
            "created_at": self.created_at,
            "model": self.model,
            "error": None,
            "incomplete_details": None,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            **self.request.repeated_fields,
            "status": status,
            "output": self._items,
            **fields,
        }


def _encode_custom_input(call: ToolCall) -> str:
    """Return the raw input of a custom tool. If the model did not give it as one string, use its JSON."""
    value = call.arguments.get("input", call.arguments)
    return value if isinstance(value, str) else dumps(value).decode()


def _find_only_part(item: Json) -> Json:
    """Return the content of a message that has exactly one part. Give an empty dict for any other item."""
    if item.get("type") != "message":
        return {}
    content: list[Json] = item.get("content") or []
    return content[0] if len(content) == 1 else {}


def _build_text_part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _build_summary_part(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _build_usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
