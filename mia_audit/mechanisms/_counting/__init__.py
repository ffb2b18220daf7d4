"""Mechanisms that count categories."""
