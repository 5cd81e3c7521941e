"""Injected time: an event loop whose clock jumps to the next timer whenever no socket or thread has work to do.

Client and upstream run on the one loop, over real loopback sockets, so minutes of waiting take milliseconds.
"""

import asyncio
import functools
import selectors


class _Selector(selectors.DefaultSelector):
    now = 1000.0
    threads_at_work = 0

    def select(self, timeout=None):
        ready = super().select(0.002 if timeout else timeout)
        if not ready and timeout and not self.threads_at_work:
            self.now += timeout
        return ready


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Selector())

    def time(self):
        return self._selector.now

    def run_in_executor(self, *args):
        future = super().run_in_executor(*args)
        self._selector.threads_at_work += 1
        future.add_done_callback(self._end_thread)
        return future

    def _end_thread(self, _):
        self._selector.threads_at_work -= 1


def on_injected_time(test):
    """Run an async test on that loop."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=_Loop) as runner:
            runner.run(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()
