"""Mechanisms to audit or to learn from. Private ones state their own `claim`."""

from mia_audit.mechanisms._histogram import LaplaceHistogram
from mia_audit.mechanisms._means import GaussianNoise, Mean, SubsampleColumns, SubsampleRows
from mia_audit.mechanisms._private_means import GaussianMean, LaplaceMean
from mia_audit.mechanisms._randomized_response import RandomizedResponse
from mia_audit.mechanisms._rappor import Rappor
from mia_audit.mechanisms._secure_histogram import SecureHistogram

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
