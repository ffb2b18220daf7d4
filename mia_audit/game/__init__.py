"""The one engine: crafters, the round loop, blocks, workers and checkpoints."""
