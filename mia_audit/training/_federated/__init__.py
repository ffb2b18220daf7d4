"""The federated step, and the games on it."""
