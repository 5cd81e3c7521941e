"""The library's memory over many calls. A leak shows as steady growth."""

import segue
from benchmarks.contenders.segue import CHAT_MODEL, open_client
from benchmarks.harness.probes import read_resident_mb

_READINGS = 5


def watch_memory(url: str, calls: int) -> None:
    """Make many calls, each with another prompt, and print the memory at intervals."""
    readings = []
    with open_client(url) as client:
        for interval in range(_READINGS):
            numbers = range(calls // _READINGS)
            prompts = ([{"role": "user", "content": f"Question {interval} {number}"}] for number in numbers)
            for _, result in client.batch(prompts, model=CHAT_MODEL):
                assert isinstance(result, segue.Reply), result
            readings.append(f"{read_resident_mb():.1f}")
    print(f"MB after each fifth of {calls:,} calls: {', '.join(readings)}.\n")
