"""Exact search and classification over a Dask array, whose rows need not fit on one machine."""

from importlib.util import find_spec

if find_spec("distributed") is None:
    raise ImportError('fastknn.dask needs Dask: run `pip install "dask[array,distributed]"`')

from fastknn.dask._classifier import KNNClassifier
from fastknn.dask._index import Index

__all__ = ["Index", "KNNClassifier"]
