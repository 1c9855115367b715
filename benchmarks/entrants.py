"""How each library is called. An entrant's `build(case, X, y)` returns the function that answers queries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.data import Array
from benchmarks.processes import CORES

Answer = Callable[[Array], Any]
# (case, X, k, batch) -> a function from queries to (distances, indices). Without `batch`, the library is
# set up for a handful of queries: no threads to start and no BLAS call.
Searcher = Callable[[Case, Array, int, bool], Answer]

L2 = {"euclidean", "cosine"}
L1_L2 = L2 | {"manhattan"}
LP = L1_L2 | {"chebyshev", "minkowski"}
ALL = LP | {"haversine"}

FEW_QUERIES = 1_000  # up to here a peer runs both with and without `batch`
TREE_COLUMNS = 12  # up to here the trees start first; the order only decides how soon losers are stopped


@dataclass(frozen=True)
class Entrant:
    name: str
    module: str
    build: Callable[[Case, Array, Array], Answer]


def build_fastknn(case: Case, X: Array, y: Array) -> Answer:
    import fastknn

    k = case.k
    options: dict[str, Any] = {"metric": case.metric, "p": case.p}
    if case.call == "select_k":
        return lambda Q: fastknn.select_k(X, y, range(1, k + 1), **options).errors
    if case.call in ("query", "query_self"):
        index = fastknn.Index(X, **options)
        if case.one_row:
            index.prepare()
        return (lambda Q: index.query_self(k)) if case.on_itself else (lambda Q: index.query(Q, k))
    module = fastknn if case.call.startswith("KNN") else import_module("fastknn.sklearn")
    model = getattr(module, case.call)(n_neighbors=k, **options).fit(X, y)
    answer: Answer = model.kneighbors if case.job == "search" else model.predict
    return answer


FASTKNN = Entrant("fastknn", "fastknn", build_fastknn)


def power(case: Case) -> float:
    return {"manhattan": 1, "chebyshev": np.inf, "minkowski": case.p}.get(case.metric, 2)


def faiss_flat(case: Case, X: Array, k: int, batch: bool) -> Answer:
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 1 if batch else 2**31 - 1
    d = X.shape[1]
    index: faiss.IndexFlat
    if case.metric in L2:
        index = faiss.IndexFlatL2(d) if case.metric == "euclidean" else faiss.IndexFlatIP(d)
    else:
        metrics = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf, "minkowski": faiss.METRIC_Lp}
        index = faiss.IndexFlat(d, metrics[case.metric])
        index.metric_arg = case.p
    index.add(X)
    return lambda Q: index.search(Q, k)


def faiss_panorama(case: Case, X: Array, k: int, batch: bool) -> Answer:
    import faiss

    d = X.shape[1]
    index = faiss.IndexPreTransform(faiss.PCAMatrix(d, d), faiss.IndexFlatL2Panorama(d, min(8, d), 512))
    index.train(X)
    index.add(X)
    return lambda Q: index.search(Q, k)


def scipy_tree(case: Case, X: Array, k: int, batch: bool) -> Answer:
    from scipy.spatial import cKDTree

    tree, p, workers = cKDTree(X, balanced_tree=False), power(case), -1 if batch else 1
    return lambda Q: tree.query(Q, k, p=p, workers=workers)


def pykdtree_tree(case: Case, X: Array, k: int, batch: bool) -> Answer:
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda Q: tree.query(Q, k)


def napf_tree(case: Case, X: Array, k: int, batch: bool) -> Answer:
    from napf import KDT

    tree = KDT(X, metric=power(case), nthread=CORES if batch else 1)
    return lambda Q: tree.knn_search(Q, k)


def pynanoflann_tree(case: Case, X: Array, k: int, batch: bool) -> Answer:
    from pynanoflann import KDTree

    tree, n_jobs = KDTree(k, metric=f"l{power(case)}"), CORES if batch else 1
    tree.fit(X)
    return lambda Q: tree.kneighbors(Q, n_jobs=n_jobs)


def floats(X: Array) -> Array:
    """The narrowest float type that peers have fast code for and that holds X."""
    return X.astype(np.result_type(X, np.float32), copy=False)


def unit_floats(X: Array) -> Array:
    """Rows of length 1. Rows that come so, as embeddings do, cost a peer nothing."""
    X = floats(X)
    if abs(np.einsum("ij,ij->i", X[:16], X[:16]) - 1).max() < 1e-5 and X.shape[1] > 16:
        return X
    return np.asarray(X / np.sqrt(np.einsum("ij,ij->i", X, X)).clip(1e-30)[:, None])


def finish(case: Case, y: Array, indices: Array) -> Array:
    """What a user of a bare search library writes in NumPy to classify, regress or choose k."""
    labels = y[indices.reshape(-1, case.k + case.on_itself)]
    classes = int(labels.max()) + 1
    if case.job == "regress":
        return np.asarray(labels.mean(axis=1))
    if case.job == "classify":
        cells = labels + classes * np.arange(len(labels))[:, None]
        votes = np.bincount(cells.ravel(), minlength=classes * len(labels))
        return np.asarray(votes.reshape(-1, classes).argmax(axis=1))
    votes = np.stack([(labels[:, 1:] == label).cumsum(axis=1, dtype=np.int16) for label in range(classes)])
    return np.asarray((votes.argmax(axis=0) != y[: len(labels), None]).mean(axis=0))


def build_search(searcher: Searcher, batch: bool, case: Case, X: Array, y: Array) -> Answer:
    convert = unit_floats if case.metric == "cosine" else floats
    search = searcher(case, convert(X), case.k + case.on_itself, batch)
    if case.job not in ("search", "self"):
        return lambda Q: finish(case, y, search(convert(Q))[1])
    return search if case.one_row and case.metric != "cosine" else lambda Q: search(convert(Q))


def build_estimator(module: str, batch: bool, case: Case, X: Array, y: Array) -> Answer:
    """scikit-learn's classes, or scikit-learn-intelex's of the same names."""
    name = {"classify": "KNeighborsClassifier", "regress": "KNeighborsRegressor"}.get(case.job)
    model = getattr(import_module(module), name or "NearestNeighbors")(
        n_neighbors=case.k + case.on_itself,
        metric="minkowski" if case.metric == "euclidean" else case.metric,
        p=case.p,
        n_jobs=-1 if batch else None,
    ).fit(floats(X), y)
    if case.job == "select":
        return lambda Q: finish(case, y, model.kneighbors(floats(Q), return_distance=False))
    answer = model.predict if name else model.kneighbors
    return lambda Q: answer(floats(Q))


# name: (module, metrics, build before its `batch` is set)
PEERS: dict[str, tuple[str, set[str], Callable[..., Answer]]] = {
    "faiss Panorama": ("faiss", {"euclidean"}, partial(build_search, faiss_panorama)),
    "faiss": ("faiss", LP, partial(build_search, faiss_flat)),
    "sklearnex": ("sklearnex.neighbors", ALL, partial(build_estimator, "sklearnex.neighbors")),
    "scikit-learn": ("sklearn.neighbors", ALL, partial(build_estimator, "sklearn.neighbors")),
    "pykdtree": ("pykdtree.kdtree", L2, partial(build_search, pykdtree_tree)),
    "napf": ("napf", L1_L2, partial(build_search, napf_tree)),
    "scipy": ("scipy.spatial", LP, partial(build_search, scipy_tree)),
    "pynanoflann": ("pynanoflann", L1_L2, partial(build_search, pynanoflann_tree)),
}
TREES = ("pykdtree", "napf", "scipy", "pynanoflann")


def peers(case: Case, columns: int, queries: int) -> list[Entrant]:
    """Every peer that can do the case, the likely winners first."""
    barred = {"faiss Panorama": not case.one_row, "pykdtree": columns > 127}
    names = ["faiss"] if case.avx2 else sorted(PEERS, key=lambda n: (n in TREES) != (columns <= TREE_COLUMNS))
    settings = [False] if case.one_row else [True] if queries > FEW_QUERIES else [True, False]
    entrants = []
    for name in names:
        module, metrics, build = PEERS[name]
        if case.metric in metrics and not barred.get(name):
            entrants += [Entrant(name, module, partial(build, batch)) for batch in settings]
    return entrants
