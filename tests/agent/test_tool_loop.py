"""How a session runs tools."""

import asyncio
import contextvars
import threading

import pytest

import segue
from segue import ToolResult
from tests.endpoints import PNG
from tests.upstream import STOP, call, delta, fail, says, sse


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


def results(session):
    return [message.parts[0] for message in session.messages if message.role == "tool"]


def calls(*pairs):
    return says("", *(call(name, arguments, f"c{n}", n) for n, (name, arguments) in enumerate(pairs)))


def test_a_turn_runs_tools_until_the_model_answers_and_accounts_for_every_step(client, upstream):
    upstream.will(calls(("add", {"a": 2})), says("It is 3."))
    session = client.session(model="chat/m", tools=[add])
    with session.stream("2+1?") as stream:
        events = [event for event in stream if not isinstance(event, segue.ToolCallDelta)]
    assert events == [segue.ToolCall("c0", "add", {"a": 2}), ToolResult("c0", "3"), segue.TextDelta("It is 3.")]
    assert [message.role for message in session.messages] == ["user", "assistant", "tool", "assistant"]
    assert (stream.reply.usage, stream.reply.cost, len(stream.reply.attempts)) == (segue.Usage(20, 10), 0.00004, 2)


def test_a_single_call_never_runs_a_tool(client, upstream):
    upstream.will(calls(("boom", {})))
    boom = segue.tool(name="boom")(lambda: pytest.fail("It ran"))
    assert client.chat("Hi", model="chat/m", tools=[boom]).stop == "tool_calls"


def test_tools_run_together_and_sequential_ones_alone(client, upstream):
    barrier, log = threading.Barrier(3, timeout=10), []

    def meet() -> None:
        barrier.wait()
        log.append("met")

    @segue.tool(sequential=True)
    async def write(n: int) -> None:
        log.append(f"start {n}")
        await asyncio.sleep(0.01)
        log.append(f"end {n}")

    upstream.will(calls(*[("meet", {})] * 3, ("write", {"n": 1}), ("write", {"n": 2})), says())
    client.session(model="chat/m", tools=[meet, write]).send("Go")
    assert log == ["met"] * 3 + ["start 1", "end 1", "start 2", "end 2"]


def test_errors_go_back_to_the_model(client, upstream):
    """A call with cut, mistyped or out-of-range arguments is not run, and the model is told why each call failed."""

    def broken() -> None:
        raise StopIteration("no more")

    async def slow() -> None:
        await asyncio.Event().wait()

    checked = segue.Tool("checked", "", {"properties": {"n": {"maximum": 3}}}, function=lambda n: n)
    wrong = [("add", {"a": "two"}), ("ad", {}), ("add", '{"a": 1'), ("broken", {}), ("slow", {}), ("checked", {"n": 4})]
    upstream.will(calls(*wrong), says())
    session = client.session(model="chat/m", tools=[add, broken, slow, checked], tool_timeout=0.2)
    assert session.send("Go").text == "ok"
    hints = ["$.a", "Did you mean add?", "cut off", "no more", "within 0.2 s", "maximum of 3"]
    assert [(r.is_error, hint in r.text) for r, hint in zip(results(session), hints, strict=True)] == [(True, True)] * 6


def test_results_may_be_data_or_images_and_are_capped(client, upstream):
    image = segue.Image(data=PNG, media_type="image/png")
    values = {"data": {"a": [1]}, "list": ["x", "y"], "shot": ["Here:", image], "long": "start " + "x" * 9000 + " end"}
    upstream.will(calls(*(("get", {"name": name}) for name in values)), says())
    session = client.session(
        model="chat/m", tools=[segue.tool(name="get")(lambda name: values[name])], max_result_tokens=50
    )
    session.send("Go")
    data, listed, shot, long = (result.content for result in results(session))
    assert (data, listed, shot) == ('{"a":[1]}', '["x","y"]', (segue.Text("Here:"), image))
    assert (long[:5], long[-3:], len(long) <= 200) == ("start", "end", True)


@pytest.mark.parametrize(
    ("verdict", "result"), [(True, "3"), (False, "not approved"), ("Too big.", "Too big."), (None, "not approved")]
)
def test_only_an_approved_call_runs(client, upstream, verdict, result):
    upstream.will(calls(("add", {"a": 2})), says())
    session = client.session(model="chat/m", tools=[add], approve=lambda call: verdict)
    session.send("Go")
    assert result in results(session)[0].text


def test_the_step_limit_leaves_a_session_that_works(client, upstream):
    upstream.will(*[calls(("add", {"a": 1}))] * 3, says())
    session = client.session(model="chat/m", tools=[add], max_steps=3)
    with pytest.raises(segue.SessionError, match="3 steps") as caught:
        session.send("Go")
    assert (len(caught.value.attempts), session.send("Stop now.").text) == (3, "ok")


def test_calls_of_a_bare_tool_are_handed_back(client, upstream):
    upstream.will(calls(("ask_user", {}), ("add", {"a": 1})), says())
    session = client.session(model="chat/m", tools=[segue.Tool("ask_user"), add])
    (pending,) = session.send("Go").tool_calls
    with pytest.raises(segue.InputError, match="No tool call"):
        session.send([ToolResult("typo", "Yes")])
    assert session.send([ToolResult(pending.id, "Yes")]).changes == ()
    assert [message["content"] for message in upstream.seen[-1].body["messages"][2:]] == ["Yes", "2"]


def test_a_broken_stream_or_a_failed_turn_runs_no_tool_twice_and_doubles_no_message(connect, upstream):
    ran = []
    tool = segue.tool(name="pay")(lambda: ran.append(1))
    cut = sse(delta(tool_calls=[call("pay", {})]))
    upstream.will(fail(400), cut, sse(delta(tool_calls=[call("pay", {})]), STOP), fail(400), says())
    session = connect(upstream.config()).session(model="chat/m", tools=[tool])
    for stored in (0, 3):
        with pytest.raises(segue.BadRequestError):
            _ = session.stream("Pay").reply
        assert len(session.messages) == stored
    session.send("Pay")
    assert ([message.role for message in session.messages], ran) == (["user", "assistant", "tool", "assistant"], [1])
    session.send("Pay")
    assert len(session.messages) == 6


def test_a_cancelled_turn_keeps_the_results_that_were_there(client, upstream):
    upstream.will(calls(("hang", {}), ("quick", {})), says())

    async def main():
        finished = asyncio.Event()

        async def hang() -> None:
            await asyncio.Event().wait()

        async def quick() -> str:
            finished.set()
            return "done"

        session = client.session(model="chat/m", tools=[hang, quick])
        turn = asyncio.create_task(session.asend("Go"))
        await finished.wait()
        turn.cancel()
        await asyncio.wait([turn])
        await session.asend("Go")
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())
    assert [message["content"][:25] for message in upstream.seen[-1].body["messages"][2:]] == [
        "Error: The call was inter",
        "done",
    ]


def test_a_sync_tool_has_the_callers_context_and_may_call_segue_and_switch(client, upstream):
    who = contextvars.ContextVar("who")

    def consult() -> str:
        session.switch("chat/other")
        return f"{who.get()} {client.chat('Inner', model='chat/m')}"

    def reenter() -> None:
        client.session(session.id).send("Again")

    async def blocks() -> None:
        client.chat("Inner", model="chat/m")

    upstream.will(calls(("consult", {}), ("reenter", {}), ("blocks", {})), says())
    session = client.session(model="chat/m", tools=[consult, reenter, blocks])
    who.set("ada")
    assert session.send("Go").model == "chat/other"
    consulted, reentered, blocked = (result.text for result in results(session))
    assert (consulted, "inside its own turn" in reentered, "Await" in blocked) == ("ada ok", True, True)


def test_a_tool_cannot_change_the_history_and_tools_may_come_from_a_generator(client, upstream):
    def order(items) -> None:
        items.sort()

    upstream.will(calls(("order", {"items": [2, 1]})), says())
    session = client.session(model="chat/m", tools=(tool for tool in [order]))
    session.send("Go")
    assert (session.messages[1].tool_calls[0].arguments, "tools" in upstream.seen[1].body) == ({"items": [2, 1]}, True)
