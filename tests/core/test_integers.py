"""Rows stored as bytes, whose distances to whole queries are summed in integers."""

import numpy as np
import pytest

from fastknn import Index
from tests.core.problems import check_query, check_radius, check_self

pytestmark = pytest.mark.usefixtures("isa")
NORMS = ["euclidean", "manhattan", "chebyshev"]


def any_bytes(rng, dtype, *shape):
    return rng.integers(0, 256, shape, np.uint8).view(dtype)


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_every_overlap_of_the_last_vector(force, rng, dtype, metric):
    force("scan")
    for d in [15, 16, 17, 31, 32, 33, *range(63, 130)]:
        check_query(any_bytes(rng, dtype, 37, d), any_bytes(rng, dtype, 2, d), 37, metric)


@pytest.mark.parametrize("path", ["scan", "skim", "cells", "projected", "floats", "pairs", "scan + repeats"])
@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 2), ("minkowski", 3)])
def test_each_search_of_rows_that_are_far_apart_in_memory(force, rng, path, metric, p):
    force(path)
    X = any_bytes(rng, np.int8, 150, 600)[rng.integers(150, size=400)][::-2, 3:-20]
    index = check_query(X, X[:9] // 2, 11, metric, p, Index(X, metric=metric, p=p, copy=False))
    check_self(X, 5, None, metric, p, index)
    check_radius(X[:3] // 2, 7, index)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("shift", [-1, 0, 0.5, 1])
def test_queries_at_and_beyond_the_ends_of_the_type(force, rng, dtype, shift):
    force("scan")
    X = any_bytes(rng, dtype, 40, 70)
    check_query(X, rng.choice([np.iinfo(dtype).min, np.iinfo(dtype).max], (3, 70)) + shift, 40)


@pytest.mark.parametrize("d", [33_025, 33_026])
def test_the_largest_sum_does_not_wrap(force, d):
    force("scan")
    X = np.repeat(np.uint8([[255], [0], [254]]), d, axis=1)
    check_query(X, X[:2], 3)


def test_segments_of_each_type_meet_the_same_queries(force, rng):
    force("scan")
    parts = [any_bytes(rng, np.uint8, 90, 70), any_bytes(rng, np.int8, 30, 70), 99 * rng.random((9, 70))]
    index = Index(parts[0])
    for part in parts[1:]:
        index.add(part)
    assert len(index._state[1]) == 3
    check_query(np.concatenate(parts), rng.integers(0, 128, (4, 70)), 129, index=index)
