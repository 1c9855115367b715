"""Fast, exact k-nearest-neighbour search, classification and Bayes error bounds."""

from fastknn._bayes_error import BayesErrorEstimate, estimate_bayes_error
from fastknn._bounds import bayes_error_bounds, cover_hart_bounds
from fastknn._estimators import KNNClassifier, KNNRegressor
from fastknn._index import Index
from fastknn._runtime import runtime_info
from fastknn._select import KSelection, select_k

__version__ = "0.1.0"

__all__ = [
    "BayesErrorEstimate",
    "Index",
    "KNNClassifier",
    "KNNRegressor",
    "KSelection",
    "bayes_error_bounds",
    "cover_hart_bounds",
    "estimate_bayes_error",
    "runtime_info",
    "select_k",
]
