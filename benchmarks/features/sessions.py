"""The cost of a session's turn: as the history grows, and on each store."""

import functools
import itertools

import segue
from benchmarks import conversations
from benchmarks.contenders.segue import CHAT_MODEL, open_client
from benchmarks.features import Comparison, Setup
from benchmarks.harness.timing import make_timer, measure_in_turns

_SHORT_HISTORY = 1000
_LONG_HISTORY = 10_000
"""Numbers of messages."""
_FIT_TOKENS = 102_400
"""What Segue fills of a window of 128,000 tokens."""
_MAX_RATIO = 2
"""The target: a turn after ten times as many messages may cost twice as much."""


def measure_long_sessions(setup: Setup) -> list[Comparison]:
    """Compare a turn after 10,000 messages with one after 1,000, for short and for longer messages."""
    return [
        _compare_history_lengths(setup, store_url, texts_per_message)
        for store_url in ("memory://", setup.build_sqlite_url("sessions"))
        for texts_per_message in (1, 4)
    ]


def _compare_history_lengths(setup: Setup, store_url: str, texts_per_message: int) -> Comparison:
    history = _build_history(_LONG_HISTORY, texts_per_message)
    small_talk = conversations.chat(6, 200).messages
    questions = itertools.cycle(message.text for message in small_talk if message.role == "user")
    session_ids = {count: f"{count} {texts_per_message}" for count in (_SHORT_HISTORY, _LONG_HISTORY)}

    with open_client(setup.upstream_url, store=store_url) as client:

        def take_turn(session_id: str) -> None:
            """Open the session anew for the turn, as a server does."""
            client.session(session_id, fit_tokens=_FIT_TOKENS).send(next(questions))

        timers = {}
        for count, session_id in session_ids.items():
            client.session(session_id, model=CHAT_MODEL).add(history[:count])
            timers[count] = make_timer(functools.partial(take_turn, session_id), repeats=20)
        costs = measure_in_turns(timers, setup.choose_rounds(5))
        tokens_per_message = client.session(session_ids[_LONG_HISTORY]).tokens // _LONG_HISTORY

    title = f"A turn after {_LONG_HISTORY:,} messages of {tokens_per_message} tokens, {_get_store_name(store_url)}"
    return Comparison(title, costs[_LONG_HISTORY], f"after {_SHORT_HISTORY:,}", costs[_SHORT_HISTORY], _MAX_RATIO)


def _build_history(count: int, texts_per_message: int) -> list[segue.Message]:
    """Build an even number of messages, each of which joins several messages of small talk."""
    small_talk = conversations.chat(5, turns=count * texts_per_message // 2).messages
    history = []
    for position in range(count):
        sources = small_talk[position::count]
        history.append(segue.Message.of(sources[0].role, *(message.text for message in sources)))
    return history


def measure_stores(setup: Setup) -> list[Comparison]:
    """Compare a short session's turn on each store with a single call that has the same messages."""
    store_urls = ["memory://", setup.build_sqlite_url("turns"), *setup.store_urls]
    return [_compare_turn_with_call(setup, store_url) for store_url in store_urls]


def _compare_turn_with_call(setup: Setup, store_url: str) -> Comparison:
    history = conversations.chat(8, 50).messages
    repeats = setup.choose_size(50)
    with open_client(setup.upstream_url, store=store_url) as client:
        session = client.session(model=CHAT_MODEL)
        session.add(history)
        timers = {
            "turn": make_timer(lambda: session.send("Hi"), repeats),
            "call": make_timer(lambda: client.chat([*history, "Hi"], model=CHAT_MODEL), repeats),
        }
        costs = measure_in_turns(timers, setup.choose_rounds(5))
        session.delete()
    return Comparison(f"A stored turn, {_get_store_name(store_url)}", costs["turn"], "a single call", costs["call"])


def _get_store_name(store_url: str) -> str:
    return store_url.partition(":")[0]
