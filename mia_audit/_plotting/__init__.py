"""Panels that several jobs draw, from arrays onto given axes."""
