"""The audit job: choose a pair and an attack, then measure on fresh rounds."""
