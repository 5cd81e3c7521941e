"""One client in scripts, threads, loops and forks; and leaving a call at any point."""

import asyncio
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import segue
from tests.upstream import HANG, STOP, Response, call, delta, says, sse

SILENT = Response([], delay=HANG)


def script(upstream, body):
    head = f"import asyncio, gc, os, segue\nclient = segue.Client({upstream.config()!r})\n"
    return [sys.executable, "-W", "error::ResourceWarning", "-c", head + textwrap.dedent(body)]


def test_threads_share_a_client_and_its_connections(client, upstream):
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: client.chat("Hi", model="chat/m").text, range(100))) == {"ok"}
    assert upstream.connections <= 4


def test_the_sync_form_works_inside_a_running_loop_as_in_a_notebook(client):
    async def cell():
        return client.chat("Hi", model="chat/m").text

    assert asyncio.run(cell()) == "ok"


def test_a_client_outlives_loops_and_forks_and_needs_no_closing(upstream):
    """A connection pool is never used from an event loop or a process that does not own it."""
    body = """
        for _ in range(2):
            print(asyncio.run(client.achat("Hi", model="chat/m")), flush=True)
        print(client.chat("Hi", model="chat/m"), flush=True)
        if os.fork() == 0:
            print(client.chat("Hi", model="chat/m"), flush=True)
            client.close()
            del client
            gc.collect()
            raise SystemExit
        os.wait()
        print(len(client.chat("Hi", model="chat/m").attempts))
        config = client.config
        async def dropped():
            for _ in range(3):
                await segue.Client(config).achat("Hi", model="chat/m")
                gc.collect()
        asyncio.run(dropped())
    """
    done = subprocess.run(script(upstream, body), capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["ok"] * 4 + ["1"], "")
    assert upstream.seen[4].connection == upstream.seen[2].connection != upstream.seen[3].connection


def test_importing_segue_loads_nothing_heavy():
    code = "import segue, sys; print({'aiohttp', 'msgspec', 'asyncio', 'yaml'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("managed", [True, False])
def test_leaving_a_stream_closes_its_socket(client, upstream, managed):
    upstream.will(sse(delta("a"), HANG))
    if managed:
        with client.stream("Hi", model="chat/m") as stream:
            assert next(stream.text_stream) == "a"
        with pytest.raises(segue.Error, match="not read to its end"):
            _ = stream.reply
    else:
        for _ in client.stream("Hi", model="chat/m"):
            break
    assert upstream.left.wait(10)


def test_a_stream_can_be_read_in_several_goes(client, upstream):
    upstream.will(sse(b"".join(sse(delta("a"), delta("b"), delta("c"), STOP).steps)))
    with client.stream("Hi", model="chat/m") as stream:
        assert [next(iter(stream)).text, *stream.text_stream] == ["a", "b", "c"]
    assert stream.reply.text == "abc"


@pytest.mark.parametrize("when", ["whole", "before output", "in the middle", "break"])
def test_cancelling_closes_the_socket_and_leaves_no_task(client, upstream, when):
    upstream.will(SILENT if when in ("whole", "before output") else sse(delta("a"), HANG))

    async def consume():
        if when == "whole":
            await client.achat("Hi", model="chat/m")
        async with client.astream("Hi", model="chat/m") as stream:
            async for _ in stream:
                if when == "break":
                    return

    async def main():
        task = asyncio.create_task(consume())
        while not upstream.seen:
            await asyncio.sleep(0.01)
        await asyncio.wait([task], timeout=5 if when == "break" else 0.1)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == (when != "break")
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert await asyncio.to_thread(upstream.left.wait, 10)

    asyncio.run(main())
    assert [(record.outcome, record.usage.estimated, record.cost > 0) for record in client.records()] == [
        ("cancelled", True, True)
    ]
    assert client.health()[0].in_flight == 0


@pytest.mark.parametrize("call", ["client.chat('Hi', model='chat/m')", "list(client.stream('Hi', model='chat/m'))"])
def test_ctrl_c_closes_the_socket_and_the_client_goes_on(upstream, call):
    body = f"""
        try:
            {call}
        except KeyboardInterrupt:
            print(client.chat("Hi", model="chat/m"), flush=True)
            input()
    """
    with subprocess.Popen(script(upstream, body), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        upstream.will(lambda _: process.send_signal(2) or SILENT, says())
        assert process.stdout.readline() == "ok\n"
        assert upstream.left.wait(10)
        process.communicate("\n")


def test_a_slow_consumer_holds_the_provider_back(client, upstream):
    sent = []

    def flood():
        for n in range(100_000):
            sent.append(n)
            yield sse(delta("x" * 10_000)).steps[0]

    upstream.will(Response(flood(), headers={"content-type": "text/event-stream"}))
    with client.stream("Hi", model="chat/m") as stream:
        next(iter(stream))
        before = -1
        while before != len(sent):
            before = len(sent)
            upstream.left.wait(0.3)
        assert len(sent) < 5000


def test_a_forked_child_does_not_wait_for_its_parents_calls(upstream):
    body = """
        import threading
        routes = {"r": {"instances": [{"model": "chat/m", "concurrency": 1}]}}
        client = segue.Client(CONFIG | {"routes": routes, "retry": {"deadline": 5}})
        threading.Thread(target=client.chat, args=["Hi"], kwargs={"model": "r"}, daemon=True).start()
        input()
        if os.fork() == 0:
            print(client.chat("Hi", model="r"), flush=True)
        else:
            os.wait()
        os._exit(0)
    """.replace("CONFIG", repr(upstream.config()))
    with subprocess.Popen(script(upstream, body), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        upstream.will(lambda _: print(file=process.stdin, flush=True) or SILENT, says())
        assert process.stdout.read() == "ok\n"


@pytest.mark.parametrize("ending", ["pass", "client.close()"])
def test_a_thread_that_outlives_the_main_one_reaches_the_ledger(connect, upstream, tmp_path, ending):
    config = upstream.config(store=f"sqlite:///{tmp_path}/ledger.db")
    program = f"""
        import segue, threading
        client = segue.Client({config!r})
        def call_late():
            threading.main_thread().join()
            client.chat("Hello", model="chat/m")
            {ending}
        threading.Thread(target=call_late).start()
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert result.stderr == ""
    assert len(connect(config).records()) == 1


def test_an_async_tool_of_a_sync_call_can_confine_a_subprocess(client, upstream):
    async def run() -> str:
        """Run a program."""
        process = await asyncio.create_subprocess_exec("true", process_group=0, umask=0o077)
        return f"exit {await process.wait()}"

    upstream.will(says(None, call("run", {}), finish="tool_calls"), says())
    client.session(model="chat/m", tools=[run]).send("Go")
    assert upstream.seen[-1].body["messages"][-1]["content"] == "exit 0"


@pytest.mark.parametrize(
    "chat", ["client.chat('Hi', model='chat/m')", "asyncio.run(client.achat('Hi', model='chat/m'))"]
)
def test_the_last_call_reaches_the_ledger_where_no_thread_starts_at_exit(connect, upstream, tmp_path, chat):
    config = upstream.config(store=f"sqlite:///{tmp_path}/ledger.db")
    program = f"""
        import asyncio, segue, threading
        client = segue.Client({config!r})
        {chat}
        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")
        threading.Thread.start = refuse  # As Python 3.12 does.
    """
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert result.stderr == ""
    assert len(connect(config).records()) == 1
