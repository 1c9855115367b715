"""Index as users call it: arguments, errors, dtypes, layouts, memory maps and adding rows."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from fastknn import Index, _index, runtime_info
from tests import reference
from tests.core.problems import METRICS, check_query, check_radius, check_self, draw
from tests.layouts import DTYPES, LAYOUTS, whole_range

X, Q = draw("normal", 0, 300, 40, 5)
LINE = [[0], [1], [3], [7]]


def test_query():
    distances, indices = Index(LINE).query([[2.5], [0]], 2)
    assert_array_equal(distances, np.array([[0.5, 1.5], [0, 1]]), strict=True)
    assert_array_equal(indices, np.array([[2, 1], [0, 1]], np.int64), strict=True)
    assert Index(LINE).query([[6]])[1].tolist() == [[3]]


def test_query_self():
    assert_equal(Index(LINE).query_self(1), ([[1], [1], [2], [4]], [[1], [0], [1], [2]]))
    assert Index(LINE).query_self(1, groups=["a", "a", "b", "b"])[1].tolist() == [[2], [2], [1], [1]]


def test_query_radius():
    assert_equal(Index(LINE).query_radius([[2], [20], [7]], 2), ([1, 1, 2, 0], [1, 2, 0, 3], [0, 3, 3, 4]))
    assert Index(LINE).query_radius([[2], [2], [3]], [0.5, np.inf, 0])[2].tolist() == [0, 0, 4, 5]


def test_properties():
    index = Index(X, metric="minkowski", p=3, n_jobs=1)
    assert (len(index), index.n_features, index.metric, index.p, index.n_jobs) == (300, 5, "minkowski", 3, 1)
    assert repr(index) == "<Index of 300 x 5, metric='minkowski', p=3>"
    with pytest.raises(ValueError, match="n_jobs"):
        index.n_jobs = 0
    assert index.prepare() is index


@pytest.mark.parametrize(("p", "metric"), [(1, "manhattan"), (2, "euclidean"), (np.inf, "chebyshev")])
def test_minkowski_equals_its_special_cases(p, metric):
    assert_equal(Index(X, metric="minkowski", p=p).query(Q, 5), Index(X, metric=metric).query(Q, 5))


def test_numpy_scalars_serve_as_arguments():
    index = Index(X, metric=np.str_("minkowski"), p=np.float32(3), n_jobs=np.int8(2))
    assert_equal(index.query(Q, np.uint8(4)), Index(X, metric="minkowski", p=3).query(Q, 4))


def test_runtime_info():
    info = runtime_info()
    assert info["isa"] in info["available_isas"]
    assert info["available_isas"][-1] == "portable"
    assert info["threads"] >= 1
    assert info["openmp"] in ("libgomp", "libomp", "vcomp")


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (X, {"metric": "l2"}, ValueError, "metric must be one of 'euclidean'.* not 'l2'"),
        (X, {"metric": len}, ValueError, "metric must be one of"),
        (X, {"metric": "minkowski", "p": 0.5}, ValueError, "p must be at least 1, not 0.5"),
        (X, {"metric": "minkowski", "p": np.nan}, ValueError, "p must be at least 1"),
        (X, {"metric": "minkowski", "p": "3"}, TypeError, "p must be a number"),
        (X, {"p": 1}, ValueError, "pass metric='minkowski'"),
        (X, {"n_jobs": 0}, ValueError, "n_jobs"),
        (X, {"n_jobs": 1.5}, TypeError, "n_jobs"),
        (X, {"metric": "haversine"}, ValueError, "2 columns"),
        ([[48.9, 2.4]], {"metric": "haversine"}, ValueError, "48.9 at row 0, column 0.*numpy.radians"),
        ([[0, 7]], {"metric": "haversine"}, ValueError, "7 at row 0, column 1"),
        (X[:0], {}, ValueError, "at least one row"),
        (X[:, :0], {}, ValueError, "one column"),
        (X[0], {}, ValueError, "2-D"),
        (X + 0j, {}, TypeError, "complex"),
        (None, {}, TypeError, "NoneType"),
        (np.broadcast_to(0.0, (2**31, 1)), {}, ValueError, "2,147,483,648 rows are above the limit"),
        (np.broadcast_to(0.0, (10**6, 10**6 + 1)), {}, ValueError, "1,000,001 columns, above the limit"),
    ],
)
def test_bad_construction(rows, options, error, message):
    with pytest.raises(error, match=message):
        Index(rows, **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: index.query(Q, 0), ValueError, "k must be at least 1"),
        (lambda index: index.query(Q, 301), ValueError, "k=301 .* 300 rows"),
        (lambda index: index.query(Q, 10**30), ValueError, "300 rows"),
        (lambda index: index.query(Q, 2.0), TypeError, "k must be an integer"),
        (lambda index: index.query(Q, True), TypeError, "k must be an integer"),
        (lambda index: index.query(Q[0]), ValueError, r"Q.reshape\(1, -1\)"),
        (lambda index: index.query(Q[:, :4]), ValueError, "Q has 4 columns, but the index has 5"),
        (lambda index: index.query(Q[:1, :4]), ValueError, "Q has 4 columns"),
        (lambda index: index.query(Q[:1, :0]), ValueError, "Q has 0 columns"),
        (lambda index: index.query(Q.astype(str)), TypeError, "text"),
        (lambda index: index.query(np.ma.masked_less(Q, 0)), ValueError, "masked"),
        (lambda index: index.query_self(300), ValueError, "k=300 .* 299 other rows"),
        (lambda index: index.query_self(101, groups=np.arange(300) < 100), ValueError, "100 rows outside"),
        (lambda index: index.query_self(1, groups=[0, 1]), ValueError, "groups"),
        (lambda index: index.query_radius(Q, -1), ValueError, "radius must be 0 or more"),
        (lambda index: index.query_radius(Q, np.nan), ValueError, "not nan"),
        (lambda index: index.query_radius(Q, None), TypeError, "radius must be a number"),
        (lambda index: index.query_radius(Q, np.ma.masked_less(Q[:, 0], 0)), ValueError, "masked value"),
        (lambda index: index.query_radius(Q, [1, 2]), ValueError, "one number or 40"),
        (lambda index: index.query_radius(Q[:, :4], 1), ValueError, "Q has 4 columns"),
        (lambda index: index.add(Q[:, :4]), ValueError, "X has 4 columns"),
        (lambda index: index.add(Q[0]), ValueError, "2-D"),
        (lambda index: index.add([*X, [0, 0, np.nan, 0, 0]]), ValueError, "NaN at row 300, column 2"),
        (lambda index: index.add(np.broadcast_to(Q[0], (_index.MAX_ROWS, 5))), ValueError, "above the limit"),
    ],
)
@pytest.mark.parametrize("prepared", [False, True])
def test_a_bad_call_leaves_the_index_as_it_was(prepared, call, error, message):
    index = Index(X).prepare() if prepared else Index(X)
    with pytest.raises(error, match=message):
        call(index)
    assert_array_equal(index.data, X)
    check_query(X, Q, 3, index=index)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_and_layout(dtype, layout):
    rng = np.random.default_rng(0)
    for d, metric, copy in [(3, "euclidean", False), (19, "cosine", False), (19, "manhattan", True)]:
        rows, queries = whole_range(rng, (150, d), dtype), whole_range(rng, (20, d), dtype)
        index = Index(LAYOUTS[layout](rows), metric=metric, copy=copy)
        assert_array_equal(index.data, rows, strict=True)
        expected = reference.query(rows, queries, 4, metric)
        assert_equal(index.query(LAYOUTS[layout](queries), 4), expected)
        assert_equal(index.prepare().query(LAYOUTS[layout](queries), 4), expected)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_queries_are_not_rounded_to_the_dtype_of_the_rows(dtype):
    rows = np.random.default_rng(0).integers(0, 3, (300, 5)).astype(dtype)
    check_query(rows, Q.astype(np.float64) / 3, 4, index=Index(rows).prepare())


@pytest.mark.parametrize("hold", [np.ndarray.tolist, lambda A: tuple(A), lambda A: A.astype(np.longdouble)])
def test_other_containers(hold):
    assert_equal(Index(hold(X)).query(hold(Q), 3), reference.query(X, Q, 3))


def test_broadcast_rows():
    check_query(np.broadcast_to(X[0], X.shape), np.broadcast_to(Q[:, :1], Q.shape), 3)


def test_the_widest_rows():
    rows = np.random.default_rng(0).choice(np.array([0, 255], np.uint8), (3, _index.MAX_COLUMNS))
    distances, indices = Index(rows).prepare().query(255 - rows[:1], 3)
    assert (distances[0, 2], indices[0, 2]) == (255 * _index.MAX_COLUMNS**0.5, 0)


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_a_read_only_memory_map_is_searched_in_place(tmp_path, metric, p):
    rows, queries = draw("normal", 0, 500, 20, 12, metric)
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    index = Index(mapped, metric=metric, p=p, copy=False).prepare()
    assert np.shares_memory(index.data, mapped)
    del mapped
    check_query(rows, queries, 5, metric, p, index)
    index.add(rows[::-1])
    check_query(np.vstack([rows, rows[::-1]]), queries, 5, metric, p, index)


def test_borrowed_rows_stay_writable_for_their_owner():
    rows = X.copy()
    Index(rows, copy=False)
    assert rows.flags.writeable


def test_data_cannot_be_edited():
    with pytest.raises(ValueError, match="read-only"):
        Index(X).data[0] = 0


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_added_rows_take_the_next_indices(metric, p):
    rows, queries = draw("ties", 1, 400, 12, 6, metric)
    index = Index(rows[:1], metric=metric, p=p)
    for stop in (1, 2, 3, 200, 280, 300, 301, 302, 400):
        index.add(rows[len(index) : stop])
        assert_array_equal(index.data, rows[:stop], strict=True)
        check_query(rows[:stop], queries, min(stop, 9), metric, p, index)
    check_self(rows, 3, None, metric, p, index)
    check_radius(queries, 3, index)


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_added_rows_of_another_dtype_lose_nothing(first):
    rng = np.random.default_rng(0)
    for second in DTYPES:
        old, new = whole_range(rng, (9, 2), first), whole_range(rng, (9, 2), second)
        index = Index(old)
        index.add(new)
        rows = np.vstack([old, new], dtype=np.float64)
        check_query(rows, rows, 18, index=index)


CALLS = {
    "query": lambda index, **options: index.query(X, 3, **options),
    "query_self": lambda index, **options: index.query_self(3, **options),
    "query_radius": lambda index, **options: index.query_radius(X, 1, **options),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_progress(call, capsys):
    pytest.importorskip("tqdm")
    expected = call(Index(X))
    assert capsys.readouterr().err == ""
    assert_equal(call(Index(X), progress=True), expected)
    assert "300/300" in capsys.readouterr().err


def test_progress_without_tqdm_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match="pip install tqdm"):
        Index(X).query(Q, progress=True)


@pytest.mark.parametrize("n", [10, 70_000])
def test_the_copy_of_the_rows_cannot_be_made_writable(n):
    with pytest.raises(ValueError, match="WRITEABLE"):
        Index(np.ones((n, 2))).data.setflags(write=True)


@pytest.mark.parametrize("n_jobs", [1, None])
def test_radius_answers_from_empty_to_larger_than_a_page(n_jobs):
    counts = np.resize([0, 3, 70_000, 1, 255, 0, 40_000, 300], 100)
    distances, indices, offsets = Index(np.arange(1, 70_001)[:, None], n_jobs=n_jobs).query_radius(
        np.zeros((100, 1)), counts
    )
    assert_array_equal(np.diff(offsets), counts)
    assert_array_equal(indices, np.concatenate([np.arange(count) for count in counts]))
    assert_array_equal(distances, indices + 1)
