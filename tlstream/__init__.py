"""Streaming transfer learning: many labels from a source, few from the target.

The names below load on first use, so that commands which only read a store start quickly.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "CBCMatMHKS": "tlstream.methods.matrix.matmhks",
    "InputError": "tlstream.errors",
    "KMM": "tlstream.methods.kmm",
    "MarkovSVC": "tlstream.methods.svm.markov_svc",
    "MatMHKS": "tlstream.methods.matrix.matmhks",
    "TLMPM": "tlstream.methods.tlmpm",
    "TransferClassifier": "tlstream.transfer.classifier",
    "TransferRegressor": "tlstream.transfer.regressor",
    "TransferSVC": "tlstream.methods.parameter",
    "TransferSVR": "tlstream.methods.parameter",
    "load": "tlstream.store.models",
    "save": "tlstream.store.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tlstream' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
