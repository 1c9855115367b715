"""scikit-learn's neighbour estimators on fastknn's search and vote: change the import, and nothing else."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("fastknn.sklearn needs scikit-learn: run `pip install scikit-learn`")

from fastknn.sklearn._supervised import KNeighborsClassifier, KNeighborsRegressor
from fastknn.sklearn._unsupervised import KNeighborsTransformer, NearestNeighbors, kneighbors_graph

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "kneighbors_graph",
]
