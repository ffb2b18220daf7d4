"""Regret and stopping times."""
