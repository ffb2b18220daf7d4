"""Neighbouring inputs for `audit` to search: found adaptively, or from a fixed list."""

from mia_audit.neighbours._queries import of_queries
from mia_audit.neighbours._records import of_records
from mia_audit.neighbours._search import search

__all__ = ["of_queries", "of_records", "search"]
