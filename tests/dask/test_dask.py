import os
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of, get_task_stream, wait
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastknn
from fastknn.dask import Index, KNNClassifier
from tests import reference

# Uneven, empty, smaller than k, and more than one merge takes.
CHUNKS = (100, 1, 0, 3, 60, 2, 40, 30, 4, 35, 25)

rng = np.random.default_rng(0)
X, Q = (rng.integers(-3, 4, size=(rows, 2)).astype(np.float32) / 3 for rows in (300, 50))
y = np.array(["ant", "bee", "cicada"])[np.sort(rng.choice(3, size=300, p=[0.6, 0.3, 0.1]))]
TABLE = da.from_array(X, chunks=(CHUNKS, 1))


def assert_same(found, expected):
    for one, other in zip(dask.compute(*found), expected, strict=True):
        assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]
)
def test_index_equals_one_machine(client, metric):
    p = 3 if metric == "minkowski" else 2
    index, core = Index(TABLE, metric=metric, p=p), fastknn.Index(X, metric=metric, p=p)
    assert (len(index), index.n_features) == X.shape
    assert_same(index.query(Q, 7), core.query(Q, 7))
    assert_same(index.query(da.from_array(Q, chunks=((20, 0, 30), 1)), 300), core.query(Q, 300))


@pytest.mark.parametrize("labels", [y, da.from_array(y, chunks=70)], ids=["numpy", "dask"])
@pytest.mark.parametrize(
    "options",
    [
        {"tie_break": "nearest"},
        {"tie_break": "lowest", "weights": "distance", "class_weight": "balanced"},
        {"weights": "softmax", "temperature": 0.3, "class_weight": {"bee": 2}},
        {"weights": lambda d: 1 / d**2, "metric": "manhattan"},
    ],
)
def test_classifier_equals_one_machine(client, labels, options):
    model, core = (
        KNNClassifier(8, **options).fit(TABLE, labels),
        fastknn.KNNClassifier(8, **options).fit(X, y),
    )
    lazy = da.from_array(Q, chunks=30)
    assert_same(
        (model.classes_, model.predict(Q), model.predict_proba(lazy), *model.kneighbors(lazy)),
        (core.classes_, core.predict(Q), core.predict_proba(Q), *core.kneighbors(Q)),
    )


def test_real_data_equals_one_machine(client, real_data):
    rows, labels, queries, _ = real_data("optdigits")
    model = KNNClassifier().fit(da.from_array(rows, chunks=(1500, -1)), labels)
    assert_same([model.predict(queries)], [fastknn.KNNClassifier().fit(rows, labels).predict(queries)])


def shard_threads(dask_worker):
    return [value.index.n_jobs for value in dask_worker.data.values() if hasattr(value, "n_codes")]


@pytest.mark.parametrize("hold", [np.asarray, partial(da.from_array, chunks=(500, -1))])
def test_indexes_are_built_once_and_stay_put_even_beside_larger_queries(client, hold):
    index = Index(da.from_array(X, chunks=(150, -1)))
    shards = futures_of(index._shards._shards)
    homes, queries = client.who_has(shards), hold(np.tile(Q, (40, 1)))
    with get_task_stream() as stream:
        for _ in range(3):
            dask.compute(index.query(queries, 3)[0].sum())
    assert {dask.utils.key_split(task["key"]) for task in stream.data} >= {"search"}
    assert not {task["key"] for task in stream.data} & set(homes)
    assert client.who_has(shards) == homes
    assert {threads for worker in client.run(shard_threads).values() for threads in worker} == {1}


def test_chunks_stay_put_however_many_indexes_are_built(client):
    """Dask would take many like tasks over few chunks for a graph's roots, and place them anywhere."""
    table = da.from_array(X, chunks=(150, -1)).persist()
    wait(table)
    homes = client.who_has(futures_of(table))
    indexes = [Index(table) for _ in range(12)]
    assert client.who_has(futures_of(table)) == homes
    assert_same(indexes[-1].query(Q, 3), fastknn.Index(X).query(Q, 3))


def die_once(marker, values):
    """End the worker that first runs this, with no chance to hand anything over."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return values
    os._exit(1)


def test_a_worker_lost_in_mid_query_changes_nothing(client, tmp_path):
    workers = list(client.nthreads())
    blocks = []
    for chunk, rows in enumerate(np.split(X, 4)):
        with dask.annotate(workers=workers[chunk % 2], allow_other_workers=True):
            blocks.append(da.from_array(rows).map_blocks(np.copy).persist(optimize_graph=False))
    wait(blocks)
    # The weights are first called once a block of queries has been searched, with others still to come.
    model = KNNClassifier(8, weights=partial(die_once, tmp_path / "died")).fit(da.concatenate(blocks), y)
    shards = futures_of(model._fit.shards._shards)
    assert {home for homes in client.who_has(shards).values() for home in homes} == set(workers)
    found = model.predict_proba(da.from_array(Q + 0.1, chunks=(5, -1))).compute()
    assert len(set(workers) & set(client.nthreads())) == 1
    core = fastknn.KNNClassifier(8, weights=lambda d: d).fit(X, y)
    assert_same((found, *model.kneighbors(Q)), (core.predict_proba(Q + 0.1), *core.kneighbors(Q)))


def test_bad_values_are_named_by_their_global_row(client):
    bad = X.copy()
    bad[205, 1] = np.nan
    spoiled = da.from_array(bad, chunks=(CHUNKS, 2))
    with pytest.raises(ValueError, match="NaN at row 205, column 1"):
        Index(spoiled)
    with pytest.raises(ValueError, match="NaN at row 205, column 1"):
        Index(TABLE).query(spoiled)[0].compute()
    with pytest.raises(ValueError, match="missing value at row 205"):
        KNNClassifier().fit(TABLE, spoiled[:, 1])


# The tests below run on Dask's threaded scheduler, which needs no cluster.


@given(st.lists(st.integers(0, 300), max_size=20), st.integers(1, 300))
def test_any_chunks(cuts, k):
    chunks = tuple(np.diff([0, *sorted(cuts), 300]).tolist())
    assert_same(Index(da.from_array(X, chunks=(chunks, 2))).query(Q, k), reference.query(X, Q, k))


@pytest.mark.parametrize("n_queries", [0, 1, 50])
def test_numpy_queries_are_cut_into_blocks_and_answered_at_once(n_queries, monkeypatch):
    monkeypatch.setattr("fastknn.dask._index.BLOCK_BYTES", 500)
    monkeypatch.setattr("fastknn.dask._index.INLINE_BYTES", 100)
    found = Index(TABLE).query(Q[:n_queries], 4)
    assert all(type(array) is np.ndarray for array in found)
    assert_same(found, reference.query(X, Q[:n_queries], 4))


def test_dask_queries_give_dask_results():
    distances, indices = Index(TABLE).query(da.from_array(Q, chunks=20), 4)
    assert distances.chunks == indices.chunks == ((20, 20, 10), (4,))
    assert (distances.dtype, indices.dtype) == (np.float64, np.int64)


def test_unknown_chunk_sizes():
    keep = X[:, 0] > 0
    lazy_keep = da.from_array(keep, chunks=(CHUNKS,))
    rows, labels = TABLE[lazy_keep], da.from_array(y, chunks=(CHUNKS,))[lazy_keep]
    model, core = KNNClassifier().fit(rows, labels), fastknn.KNNClassifier().fit(X[keep], y[keep])
    assert model.score(rows, labels) == core.score(X[keep], y[keep])
    assert np.isnan(rows.shape[0])


@pytest.mark.parametrize("rows", [X.tolist(), TABLE], ids=["list", "dask"])
@pytest.mark.parametrize(
    "labels", [y.tolist(), da.from_array(y[:, None].astype(object), chunks=70)], ids=["list", "dask"]
)
def test_score(rows, labels):
    assert KNNClassifier().fit(rows, labels).score(rows, labels) == fastknn.KNNClassifier().fit(X, y).score(
        X, y
    )


def test_column_names_are_checked():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="another order"):
        KNNClassifier().fit(frame, y).predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="another order"):
        Index(frame).query(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Index(TABLE[:, 0]), "2-D"),
        (lambda: Index(TABLE[:0]), "at least one row"),
        (lambda: Index(da.zeros((2**54, 1), chunks=-1)), "rows times classes"),
        (lambda: Index(TABLE, metric="taxi"), "taxi"),
        (lambda: Index(TABLE).query(Q, 0), "at least 1"),
        (lambda: Index(TABLE).query(Q, 301), "301 .* 300"),
        (lambda: Index(TABLE).query(TABLE[:, :1]), "1 columns"),
        (lambda: KNNClassifier().predict(Q), "not fitted"),
        (lambda: KNNClassifier(weights="heavy").fit(TABLE, y), "heavy"),
        (lambda: KNNClassifier().fit(TABLE, y[1:]), "299"),
        (lambda: KNNClassifier().fit(TABLE, da.from_array(y[1:])), "299"),
        (lambda: KNNClassifier().fit(TABLE, X[:, 0] > 0).score(Q, np.full(len(Q), 0.5)), "whole"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
