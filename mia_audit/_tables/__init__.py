"""Files into typed columns (`read`), and columns into numbers (`encode`)."""
