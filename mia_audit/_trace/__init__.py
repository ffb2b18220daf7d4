"""Record a release on one input, replay it on a neighbour, and compare the noisy steps."""
