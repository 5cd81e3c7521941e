"""A reply for a caller of Responses. The carrier travels as the encrypted content of a reasoning item."""

from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque, ToolCall
from segue.core.replies import Reply
from segue.gateway.formats.openai_chat.write_response import openai_error
from segue.gateway.formats.openai_responses.parse_request import MINTED
from segue.gateway.formats.parsing import ParsedRequest
from segue.gateway.formats.reasoning_envelope import BLANK
from segue.gateway.formats.writing import HttpError, ResponseWriter, arguments_of, others
from segue.wire.openai_responses.calls import CUSTOM
from segue.wire.openai_responses.encode import API

_DELTA = b'event: response.%s.delta\ndata: {"type":"response.%s.delta","sequence_number":%d,%s,"delta":%s}\n\n'


class ResponsesAnswer(ResponseWriter):
    """Items, each announced, filled and ended in turn; then exactly one terminal event."""

    api = API
    error = staticmethod(openai_error)

    def __init__(self, accepted: ParsedRequest) -> None:
        super().__init__(accepted)
        self._output: list[Json] = []
        self._number = 0

    def _event(self, kind: str, **fields: object) -> None:
        self.emit({"type": f"response.{kind}", "sequence_number": self._number, **fields}, f"response.{kind}")
        self._number += 1

    def _response(self, status: str, **fields: object) -> Json:
        head = {"id": f"resp{MINTED}{self.id}", "object": "response", "created_at": self.created, "model": self.model}
        unset: Json = {"error": None, "incomplete_details": None, "tools": [], "tool_choice": "auto"}
        given: Json = {"parallel_tool_calls": True} | self.accepted.echo["response"]
        return head | unset | given | {"status": status, "output": self._output} | fields

    def _id(self, prefix: str) -> str:
        return f"{prefix}{MINTED}{self.id}{len(self._output)}"

    def _added(self, item: Json) -> None:
        self._event("output_item.added", output_index=len(self._output), item=item)
        self._item, self._place = item, {"item_id": item.get("id"), "output_index": len(self._output)}

    def _done(self, **fields: object) -> None:
        self._event("output_item.done", output_index=len(self._output), item=self._item | fields)
        self._output.append(self._item | fields)

    def start(self, input: int) -> None:
        self._event("created", response=self._response("in_progress"))
        self._event("in_progress", response=self._response("in_progress"))

    def heartbeat(self) -> None:
        if not self._number:
            return super().heartbeat()
        return self._event("in_progress", response=self._response("in_progress"))  # Codex counts no comment as life.

    def open(self, thought: bool) -> None:
        if thought:
            self._added({"type": "reasoning", "id": self._id("rs"), "summary": []})
            self._place["summary_index"] = 0
            self._event("reasoning_summary_part.added", **self._place, part={"type": "summary_text", "text": ""})
        else:
            head = {"type": "message", "id": self._id("msg"), "role": "assistant"}
            self._added(head | {"status": "in_progress", "content": []})
            self._place["content_index"] = 0
            self._event("content_part.added", **self._place, part=_text(""))
        self._where = dumps(self._place if thought else self._place | {"logprobs": []})[1:-1]

    def delta(self, thought: bool, text: str) -> None:
        kind = b"reasoning_summary_text" if thought else b"output_text"
        self.out.append(_DELTA % (kind, kind, self._number, self._where, dumps(text)))
        self._number += 1

    def close(self, thought: bool, text: str, native: Json) -> None:
        if thought:
            part = {"type": "summary_text", "text": text}
            self._event("reasoning_summary_text.done", **self._place, text=text)
            self._event("reasoning_summary_part.done", **self._place, part=part)
            return self._done(summary=[part] if text else [], encrypted_content=self.carrier())
        self._event("output_text.done", **self._place, text=text, logprobs=[])
        self._event("content_part.done", **self._place, part=_text(text))
        phase = {"phase": native["phase"]} if "phase" in native else {}
        return self._done(status="completed", content=[_text(text)], **phase)

    def part(self, part: Media | Opaque) -> None:
        if isinstance(part, Opaque):
            self._added(part.native)
        else:
            item = {"type": "image_generation_call", "id": self._id("ig"), "status": "completed", "result": part.data}
            self._added(item | (part.native or {} if self.own else {}))
        self._done()

    def _call(self, call: ToolCall) -> None:
        namespace, name, custom = self.accepted.echo["tools"].get(call.name, (None, call.name, False))
        item: Json = {"id": self._id("fc"), "call_id": call.id, "name": name, "status": "in_progress"}
        item |= ({"namespace": namespace} if namespace else {}) | (call.native or {} if self.own else {})
        if custom and call.incomplete is None:
            kind, event, field, value = CUSTOM, f"{CUSTOM}_input", "input", call.arguments.get("input", call.arguments)
            value = value if isinstance(value, str) else dumps(value).decode()
        else:
            kind, event, field, value = "function_call", "function_call_arguments", "arguments", arguments_of(call)
        self._added(item | {"type": kind, field: ""})
        self._event(f"{event}.delta", **self._place, delta=value)
        self._event(f"{event}.done", **self._place, name=name, **{field: value})
        self._done(status="completed" if call.incomplete is None else "incomplete", **{field: value})

    def finish(self, reply: Reply) -> Json:
        if (carrier := self.carrier(reply)) != BLANK:
            self._added({"type": "reasoning", "id": self._id("rs"), "summary": [], "encrypted_content": carrier})
            self._done()
        for call in reply.message.tool_calls:
            self._call(call)
        used = reply.usage
        usage = {
            "input_tokens": used.input,
            "input_tokens_details": {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write},
            "output_tokens": used.output,
            "output_tokens_details": {"reasoning_tokens": used.reasoning},
            "total_tokens": used.input + used.output,
        }
        if reply.stop in ("stop", "tool_calls"):
            response = self._response("completed", usage=usage)
        else:
            reason = "content_filter" if reply.stop == "content_filter" else "max_output_tokens"
            reason = reply.raw_stop if self.own and reply.raw_stop not in (None, "completed") else reason
            response = self._response("incomplete", usage=usage, incomplete_details={"reason": reason})
        theirs = (closing := self.theirs(reply)).get("response", closing)
        response = others(theirs, "output_text") | response
        said = {(part := _part(item)).get("text"): part for item in theirs.get("output") or ()}
        for part in map(_part, self._output):
            part |= others(said.get(part.get("text"), {}), "type")  # Its annotations and logprobs.
        self._event(response["status"], response=response)
        return response

    def fail(self, failure: HttpError) -> None:
        error = openai_error(failure)["error"]
        if not self._number:
            self.start(0)
        self._event("failed", response=self._response("failed", error={k: error[k] for k in ("code", "message")}))


def _part(item: Json) -> Json:
    """The content of a message that has one part."""
    return content[0] if item.get("type") == "message" and len(content := item.get("content") or []) == 1 else {}


def _text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
