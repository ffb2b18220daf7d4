"""Mechanisms to audit or to learn from. Private ones state their own `claim`."""

import sys as _sys

from mia_audit.mechanisms._counting._histogram import LaplaceHistogram
from mia_audit.mechanisms._counting._randomized_response import RandomizedResponse
from mia_audit.mechanisms._counting._rappor import Rappor
from mia_audit.mechanisms._counting._secure_histogram import SecureHistogram
from mia_audit.mechanisms._means import GaussianNoise, Mean, SubsampleColumns, SubsampleRows
from mia_audit.mechanisms._private_means import GaussianMean, LaplaceMean

# A pickled RAPPOR client names these modules. It must keep loading, or its user would draw the
# permanent noise again.
_sys.modules[f"{__name__}._rappor"] = _sys.modules[Rappor.__module__]
_sys.modules["mia_audit._claims"] = _sys.modules["mia_audit._core._claims"]

__all__ = [
    "GaussianMean",
    "GaussianNoise",
    "LaplaceHistogram",
    "LaplaceMean",
    "Mean",
    "RandomizedResponse",
    "Rappor",
    "SecureHistogram",
    "SubsampleColumns",
    "SubsampleRows",
]
