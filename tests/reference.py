"""The contract in plain NumPy: every distance, then a stable sort. Shares no code with the package."""

import numpy as np


def ordered_sum(terms):
    """Partial sum j takes the columns j mod 8, and the eight are added left to right."""
    partial = np.zeros((*terms.shape[:-1], 8))
    for start in range(0, terms.shape[-1], 8):
        block = terms[..., start : start + 8]
        partial[..., : block.shape[-1]] += block
    return np.cumsum(partial, axis=-1)[..., -1]


def length(vectors):
    """The Euclidean norm; sums that may have underflowed are redone at a larger scale."""
    squares = ordered_sum(vectors * vectors)
    result = np.sqrt(squares)
    small = squares < 2.0**-900
    result[small] = np.sqrt(ordered_sum((vectors[small] * 2.0**600) ** 2)) * 2.0**-600
    return result


def minkowski(gaps, p):
    largest = gaps.max(axis=-1)
    safe = p * (np.abs(np.frexp(largest)[1]) + 1.0) < 900
    unit = np.where(safe | (largest == 0), 1.0, largest)
    return unit * ordered_sum((gaps / unit[:, None]) ** p) ** (1 / p)


def haversine(X, q):
    half = np.sin((X - q) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.clip(half[:, 0] + np.cos(X[:, 0]) * np.cos(q[0]) * half[:, 1], 0, 1)))


def distances(X, Q, metric="euclidean", p=2):
    """The (queries, rows) table of distances."""
    X, Q = np.asarray(X, np.float64), np.asarray(Q, np.float64)
    if metric == "minkowski":
        metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}.get(p, metric)
    if metric == "cosine":
        X, Q = (rows * np.where(length(rows) < 2.0**-1000, 2.0**600, 1)[:, None] for rows in (X, Q))
        x_norm, q_norm = length(X), length(Q)
        X, Q = X / np.where(x_norm, x_norm, 1)[:, None], Q / np.where(q_norm, q_norm, 1)[:, None]
    measure = {
        "euclidean": lambda q: length(X - q),
        "cosine": lambda q: ordered_sum((X - q) ** 2) / 2,
        "manhattan": lambda q: ordered_sum(np.abs(X - q)),
        "chebyshev": lambda q: np.abs(X - q).max(axis=1),
        "minkowski": lambda q: minkowski(np.abs(X - q), p),
        "haversine": lambda q: haversine(X, q),
    }[metric]
    table = np.array([measure(q) for q in Q]).reshape(len(Q), len(X))
    if metric == "cosine":
        table[q_norm == 0] = table[:, x_norm == 0] = 1
    return table


def nearest(table, k):
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def query(X, Q, k, metric="euclidean", p=2):
    return nearest(distances(X, Q, metric, p), k)


def query_self(X, k, metric="euclidean", p=2, groups=None):
    table = distances(X, X, metric, p)
    groups = np.arange(len(table)) if groups is None else np.asarray(groups)
    table[groups[:, None] == groups] = np.inf
    return nearest(table, k)


def query_radius(X, Q, radius, metric="euclidean", p=2):
    found, order = nearest(distances(X, Q, metric, p), len(X))
    inside = found <= np.reshape(radius, (-1, 1))
    return found[inside], order[inside], np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
