"""The CPU time of decoding real replies. No public function only decodes, so this part uses Segue's wire layer."""

import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.contenders.segue import MODELS
from benchmarks.features import Comparison, Setup
from benchmarks.harness.timing import make_timer, measure_in_turns
from segue.catalog.facts import Facts
from segue.wire import ReplyBuilder, get_format
from segue.wire.sse import SseFramer


class Recording(NamedTuple):
    """A reply as a provider sent it."""

    api: str
    is_streamed: bool
    body: bytes

    def split(self) -> list[bytes]:
        """Split a stream into the data of its events. A whole reply stays one item."""
        if not self.is_streamed:
            return [self.body]
        framer = SseFramer()
        return framer.feed(self.body) + framer.feed(b"")


def measure_decoding(setup: Setup) -> list[Comparison]:
    """Compare decoding the recorded replies with only parsing their JSON."""
    recordings = [recording for path in setup.recording_paths for recording in _read_recordings(path)]
    if not recordings:
        return []
    timers = {"decode": make_timer(lambda: _decode(recordings)), "parse": make_timer(lambda: _parse_json(recordings))}
    costs = measure_in_turns(timers, setup.choose_rounds(5))
    title = f"Reading {len(recordings):,} recorded replies"
    return [Comparison(title, costs["decode"], "parsing their JSON", costs["parse"])]


def _read_recordings(path: Path) -> list[Recording]:
    """Read the successful chat replies from JSON lines with the fields `api`, `stream`, `body` and `expect`."""
    records = map(json.loads, path.read_bytes().splitlines())
    return [
        Recording(record["api"], record["stream"], record["body"].encode())
        for record in records
        if record["api"] in MODELS and "error" not in record["expect"]
    ]


def _decode(recordings: list[Recording]) -> None:
    for recording in recordings:
        builder = ReplyBuilder(Facts(), {})
        decoder = get_format(recording.api).decoder(builder)
        decode = decoder.event if recording.is_streamed else decoder.whole
        for data in recording.split():
            decode(data)
        builder.build()


def _parse_json(recordings: list[Recording]) -> None:
    for recording in recordings:
        for data in recording.split():
            if data != b"[DONE]":
                msgspec.json.decode(data)
