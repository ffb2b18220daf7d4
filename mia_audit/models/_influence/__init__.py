"""Predict what a smooth fit gives away, from each record's influence on it."""
