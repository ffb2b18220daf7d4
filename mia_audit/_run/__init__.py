"""Blocks of rounds, here or on workers, with checkpoints."""
