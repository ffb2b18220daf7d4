"""The one engine: crafters, the round loop, the independence guard and exact samplers."""
