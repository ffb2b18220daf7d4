"""See the noisy steps of one call, without a change to the code that is called."""
