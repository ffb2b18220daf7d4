"""Who a release exposes, and measured leakage beside its prediction."""
