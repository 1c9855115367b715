"""Fast, exact k-nearest-neighbour search, classification and Bayes error bounds."""

from fastknn._index import Index
from fastknn._runtime import runtime_info

__all__ = [
    "Index",
    "runtime_info",
]
