"""Benchmarks of Segue's speed and resilience, measured beside its peers on loopback.

They read /proc, so they need Linux. Each of these is a command, such as `python -m benchmarks.gateway`, and takes
`--quick` for a short run that only shows that it works:

- `library` (also `python -m benchmarks`) and `gateway`: the CPU time of a call, beside the peers.
- `scale`: how the cost grows with the input.
- `stalls`: how long large work blocks the event loop.
- `features`: sessions, stores, the ledger, memory and the command.
- `faults`, `hedging` and `batch`: outages and load.
- `retention`: what a model still sees of a conversation that was shortened.

`chart` draws the figures of docs/benchmarks.md. The commands are built from `workloads` (what is sent), `contenders`
(who sends it), `upstream` (the fake provider that answers) and `harness` (processes, clocks and tables).
"""
