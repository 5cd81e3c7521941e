"""The cost of a request to the gateway, beside the floor and the peers."""

import contextlib
import functools
import math
import resource
import statistics
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from benchmarks.contenders.segue import MODELS
from benchmarks.harness.arguments import add_parts_argument, build_parser
from benchmarks.harness.environments import InstallError
from benchmarks.harness.gateways import GATEWAY_PEERS, Address, GatewayProcess, start_gateway
from benchmarks.harness.load import WrongReplyError, send_load
from benchmarks.harness.tables import Figures, Target, judge, print_table
from benchmarks.harness.timing import MICROSECONDS_PER_SECOND, MILLISECONDS_PER_SECOND, Rounds, measure_in_turns
from benchmarks.upstream.process import Upstream
from benchmarks.workloads import ANSWER, LONG_ANSWER_CHUNKS, MODEL, PROMPT, SMALL_MESSAGES, STAMP
from benchmarks.workloads.histories import WORKLOADS
from benchmarks.workloads.requests import HttpRequest, build_chat_request, build_request

SMALL_TITLE = "Requests per core-second, small"
LONG_TITLE = "Requests per core-second, 205 KB never seen before"

_CONCURRENCY = 16
_LEDGER_SECONDS = 0.25
"""The wait after a round, so that the ledger's last batch counts too."""
_PORTKEY_WARM_UP_ROUNDS = 5
"""Node.js compiles code only after it has run many times, so Portkey needs longer to reach its speed."""
_MEMORY_READINGS = 5

_SMALL_REQUEST = build_chat_request(MODEL, [{"role": "user", "content": f"{PROMPT} {STAMP}"}])
_STREAM_REQUEST = build_chat_request(MODEL, SMALL_MESSAGES, stream=True)


class Effort(NamedTuple):
    """How long each part of the benchmark runs."""

    peer_rounds: Rounds
    format_rounds: Rounds
    open_streams: int
    endurance_requests: int


_FULL = Effort(Rounds(5, seconds=1), Rounds(3, seconds=0.3), open_streams=2000, endurance_requests=100_000)
_QUICK = Effort(Rounds(1, seconds=0.2), Rounds(1, seconds=0.05), open_streams=200, endurance_requests=2000)


class Load(NamedTuple):
    """A request to repeat, the gateway to send it to, and a text that each reply must contain."""

    gateway: GatewayProcess
    request: HttpRequest
    expected: str = ANSWER


@contextlib.contextmanager
def _start_gateways(names: list[str], **upstream_options: Any) -> Iterator[tuple[Upstream, dict[str, GatewayProcess]]]:
    with Upstream(**upstream_options) as upstream, contextlib.ExitStack() as stack:
        gateways = {name: stack.enter_context(start_gateway(name, upstream.url)) for name in names}
        yield upstream, gateways
        upstream.require_no_downloads(allowed=["GET /v1/models"])  # LiteLLM asks the upstream for its models.


def _measure_cpu(load: Load, seconds: float) -> float:
    """Return the gateway's CPU seconds for one request."""
    start = load.gateway.read_cpu_seconds()
    durations = send_load(load.gateway.address, load.request, load.expected, _CONCURRENCY, seconds)
    time.sleep(_LEDGER_SECONDS)
    return (load.gateway.read_cpu_seconds() - start) / len(durations)


def _measure_rates(loads: Mapping[str, Load], rounds: Rounds) -> dict[str, float]:
    """Return the requests per core-second of each load."""
    if "portkey" in loads:
        _measure_cpu(loads["portkey"], rounds.seconds * _PORTKEY_WARM_UP_ROUNDS)
    measurements = {name: functools.partial(_measure_cpu, load, rounds.seconds) for name, load in loads.items()}
    return {name: 1 / seconds for name, seconds in measure_in_turns(measurements, rounds.number).items()}


def _measure_latency(address: Address, seconds: float) -> float:
    """Return the median milliseconds of small requests, sent one at a time."""
    return statistics.median(send_load(address, _SMALL_REQUEST, ANSWER, seconds=seconds)) * MILLISECONDS_PER_SECOND


class PeerComparison:
    """Measures the rows of the table that sets Segue beside the floor and the peers."""

    def __init__(self, peers: list[str], rounds: Rounds) -> None:
        self._names = ["floor", "segue", *peers]
        self._rounds = rounds
        self._rows: list[list[object]] = []
        self._notes = [
            f"Medians of {rounds.number} interleaved rounds. Every gateway calls a Chat Completions model, and the "
            "floor and the peers are always called in that format."
        ]

    def run(self) -> None:
        self._measure_long_requests()
        self._measure_small_requests()
        self._measure_streams()
        print_table(["One worker", *self._names, "Target: measured ratio"], self._rows, *self._notes)

    def _add_row(self, title: str, figures: Figures, target: Target) -> None:
        self._rows.append([title, *map(figures.get, self._names), judge(figures, [target])])

    def _measure_long_requests(self) -> None:
        workload = WORKLOADS["plain"]
        requests = {api: build_request(api, MODEL, workload.build_history(), workload.build_tools()) for api in MODELS}
        with _start_gateways(self._names, required_marks=workload.count_marks()) as (_, gateways):
            segue_gateway = gateways.pop("segue")
            loads = {name: Load(gateway, requests["openai-chat"]) for name, gateway in gateways.items()}
            loads |= {api: Load(segue_gateway, request) for api, request in requests.items()}
            rates = _measure_rates(loads, self._rounds)
        for api in MODELS:
            self._add_row(f"{LONG_TITLE}, from {api}", rates | {"segue": rates[api]}, Target("portkey", at_least=2))

    def _measure_small_requests(self) -> None:
        with _start_gateways(self._names) as (upstream, gateways):
            loads = {name: Load(gateway, _SMALL_REQUEST) for name, gateway in gateways.items()}
            self._add_row(SMALL_TITLE, _measure_rates(loads, self._rounds), Target("portkey", at_least=2.5))
            self._add_row("Added latency, median, ms", self._measure_added_latency(upstream, gateways), Target("floor"))
            memory = {name: gateway.read_resident_mb() for name, gateway in gateways.items()}
            self._add_row("Memory, MB", memory, Target("portkey", at_most=0.5))

    def _measure_added_latency(self, upstream: Upstream, gateways: dict[str, GatewayProcess]) -> Figures:
        addresses = {name: gateway.address for name, gateway in gateways.items()}
        addresses["direct"] = Address(upstream.ports[0], headers={})
        seconds = self._rounds.seconds / 2
        measurements = {
            name: functools.partial(_measure_latency, address, seconds) for name, address in addresses.items()
        }
        latencies = measure_in_turns(measurements, self._rounds.number)
        return {name: latencies[name] - latencies["direct"] for name in gateways}

    def _measure_streams(self) -> None:
        with _start_gateways(self._names, chunks=LONG_ANSWER_CHUNKS, gap=0.001) as (_, gateways):
            loads = {name: Load(gateway, _STREAM_REQUEST, LONG_ANSWER_CHUNKS[-1]) for name, gateway in gateways.items()}
            working_loads = {name: load for name, load in loads.items() if self._can_stream(name, load)}
            rates = _measure_rates(working_loads, self._rounds)
        costs = {name: MICROSECONDS_PER_SECOND / (rate * len(LONG_ANSWER_CHUNKS)) for name, rate in rates.items()}
        self._add_row("CPU µs a chunk, 16 streams", costs, Target("floor", at_most=1.75))

    def _can_stream(self, name: str, load: Load) -> bool:
        """Try one stream. A peer that fails gets a note in place of a figure."""
        try:
            send_load(load.gateway.address, load.request, load.expected)
        except WrongReplyError as error:
            if name not in GATEWAY_PEERS:
                raise
            self._notes.append(f"{name} could not stream. {error}")
            return False
        return True


def compare_formats(rounds: Rounds) -> None:
    """Print the rate of small requests from each format to each format, as a share of the floor's."""
    with _start_gateways(["floor", "segue"]) as (_, gateways):
        loads = {"floor": Load(gateways["floor"], _SMALL_REQUEST)}
        for caller_api in MODELS:
            for provider_api in MODELS:
                request = build_request(caller_api, model=provider_api, history=SMALL_MESSAGES)
                loads[f"{caller_api} to {provider_api}"] = Load(gateways["segue"], request)
        rates = _measure_rates(loads, rounds)
    rows = []
    for caller_api in MODELS:
        shares = [rates[f"{caller_api} to {provider_api}"] / rates["floor"] for provider_api in MODELS]
        rows.append([caller_api, *shares])
    print_table(["Share of the floor's rate: caller, to provider", *MODELS], rows)


def hold_streams_open(count: int) -> None:
    """Open many streams of ten seconds at once, and print the memory that they take."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    chunks = LONG_ANSWER_CHUNKS[:20]
    with _start_gateways(["segue"], chunks=chunks, gap=0.5) as (upstream, gateways):
        gateway = gateways["segue"]
        completed = len(send_load(gateway.address, _STREAM_REQUEST, chunks[-1], concurrency=count))
        peak = max(upstream.fetch_statistics().peak_by_key.values())
        megabytes = gateway.read_resident_mb()
    print(f"{peak:,} streams were open at once, and {completed:,} ended whole, in {megabytes:.0f} MB.\n")


def watch_memory(requests: int) -> None:
    """Print the gateway's memory at intervals during many requests. A leak shows as steady growth."""
    readings = []
    with _start_gateways(["segue"]) as (_, gateways):
        gateway = gateways["segue"]
        for _ in range(_MEMORY_READINGS):
            send_load(gateway.address, _SMALL_REQUEST, ANSWER, _CONCURRENCY, math.inf, requests / _MEMORY_READINGS)
            readings.append(f"{gateway.read_resident_mb():.1f}")
    print(f"MB after each fifth of {requests:,} requests: {', '.join(readings)}.\n")


def main() -> None:
    parser = build_parser("gateway", __doc__, quick_help="one short round, and fewer requests")
    add_parts_argument(parser, ("peers", "formats", "endurance"))
    parser.add_argument("--peers", nargs="*", choices=GATEWAY_PEERS, default=list(GATEWAY_PEERS), help="default: all")
    options = parser.parse_args()
    effort = _QUICK if options.quick else _FULL

    if "peers" in options.parts:
        try:
            PeerComparison(options.peers, effort.peer_rounds).run()
        except InstallError as error:
            raise SystemExit(f"{error} Leave it out with --peers.") from None
    if "formats" in options.parts:
        compare_formats(effort.format_rounds)
    if "endurance" in options.parts:
        hold_streams_open(effort.open_streams)
        watch_memory(effort.endurance_requests)


if __name__ == "__main__":
    main()
