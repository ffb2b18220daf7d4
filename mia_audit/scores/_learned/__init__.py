"""An attack learned from raw outputs: encode them, derive features, choose a candidate."""
