"""Mechanisms to audit or to learn from. Private ones state their own `claim`."""

from mia_audit.mechanisms._means import GaussianNoise, Mean, SubsampleColumns, SubsampleRows
from mia_audit.mechanisms._private_means import GaussianMean, LaplaceMean

__all__ = [
    "GaussianMean",
    "GaussianNoise",
    "LaplaceMean",
    "Mean",
    "SubsampleColumns",
    "SubsampleRows",
]
