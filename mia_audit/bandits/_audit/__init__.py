"""The audit of a policy from its actions."""
