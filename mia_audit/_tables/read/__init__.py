"""Files into typed columns."""
