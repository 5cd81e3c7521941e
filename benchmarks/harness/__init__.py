"""What the benchmarks measure with: processes, clocks, a load generator and tables."""
