"""Plain values and plumbing that every layer uses."""
