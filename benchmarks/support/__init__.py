"""What the benchmarks share: their data, their servers, and how they measure and report."""
