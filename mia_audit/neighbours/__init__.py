"""Lists of neighbouring inputs for `audit` to search."""

from mia_audit.neighbours._queries import of_queries
from mia_audit.neighbours._records import of_records

__all__ = ["of_queries", "of_records"]
