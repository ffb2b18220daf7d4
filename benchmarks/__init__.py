"""Speed, memory and tightness targets. `python -m benchmarks` rewrites docs/benchmarks.md."""
