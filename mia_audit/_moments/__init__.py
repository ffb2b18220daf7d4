"""Means and covariances, known or estimated, behind one interface."""
