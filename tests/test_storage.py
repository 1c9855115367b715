"""Pickles of Index. The files in tests/pickles are never rewritten: every release must open them."""

import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from fastknn import Index
from tests.core.problems import METRICS, check_query, draw

PICKLES = Path(__file__).parent / "pickles"
X, Q = draw("normal", 0, 500, 20, 9)


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_round_trip(metric, p, protocol):
    rows, queries = draw("normal", 0, 500, 20, 9, metric)
    index = Index(rows[:400], metric=metric, p=p, n_jobs=3).prepare()
    index.add(rows[400:450])
    loaded = pickle.loads(pickle.dumps(index, protocol))
    assert (loaded.metric, loaded.p, loaded.n_jobs) == (metric, p, 3)
    assert_equal(loaded.query(queries, 5), index.query(queries, 5))
    loaded.add(rows[450:])
    assert_array_equal(loaded.data, rows, strict=True)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_grows_by_itself(duplicate):
    index = Index(X[:400])
    twin = duplicate(index)
    twin.add(X[400:])
    check_query(X[:400], Q, 5, index=index)
    check_query(X, Q, 5, index=twin)


def test_a_pickle_names_no_private_class():
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(Index(X).prepare()))).load()
    assert {name for name in names if not name.startswith("numpy.")} == {"fastknn.Index"}


def test_a_pickle_holds_nothing_of_the_cpu_or_of_what_was_built(isa):
    state = Index(X).prepare().__getstate__()
    assert_equal(
        state, {"format": 1, "rows": X, "names": None, "metric": "euclidean", "p": 2, "n_jobs": None}
    )


def test_format_1_opens():
    index = pickle.loads((PICKLES / "index-1.pickle").read_bytes())
    assert (index.metric, index.p, index.n_jobs) == ("minkowski", 1, 2)
    assert_array_equal(index.data, np.array([[0, 0], [3, 4], [-1, 2], [9, 9]], np.int16), strict=True)
    assert_equal(index.query([[2, 2]], 3), ([[3, 3, 4]], [[1, 2, 0]]))


def test_a_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(Index, "__getstate__", lambda _: {"format": 2, "unknown": 0})
    with pytest.raises(ValueError, match=r"format 2.*up to 1.*upgrade"):
        pickle.loads(pickle.dumps(Index(X)))


def test_joblib_maps_the_rows(tmp_path):
    joblib.dump(Index(X), tmp_path / "index.joblib")
    index = joblib.load(tmp_path / "index.joblib", mmap_mode="r")
    owner = index.data
    while type(owner) is np.ndarray:
        owner = owner.base
    assert isinstance(owner, np.memmap)
    check_query(X, Q, 5, index=index.prepare())
