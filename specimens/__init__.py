"""Correct and broken mechanisms, and known laws, that tests and benchmarks share."""
