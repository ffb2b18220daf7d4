"""Measure what any model gives away, by comparing it with reference models."""
