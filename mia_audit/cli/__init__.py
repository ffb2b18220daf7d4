"""The `mia-audit` command. Heavy imports wait until a command runs."""
