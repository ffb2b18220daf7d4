"""jax-privacy's default bound on each row of two saved arrays. Runs in its own environment."""

import json
import sys
import time

import numpy as np
from jax_privacy.auditing import CanaryScoreAuditor

from benchmarks._measure import peak_gb

if __name__ == "__main__":
    inside, outside, delta = np.load(sys.argv[1]), np.load(sys.argv[2]), float(sys.argv[3])
    start = time.perf_counter()
    bounds = [
        float(CanaryScoreAuditor(a, b).epsilon_clopper_pearson(0.05, delta))
        for a, b in zip(inside, outside, strict=True)
    ]
    print(json.dumps({"bounds": bounds, "seconds": time.perf_counter() - start, "gb": peak_gb()}))
