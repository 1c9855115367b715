"""Radius search, neighbour graphs, and the libraries that consume them."""

import numpy as np
import pytest
import sklearn.neighbors as theirs
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import OneSidedSelection
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn.datasets import make_classification
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.pipeline import make_pipeline

import fastknn.sklearn as ours
from tests import reference

X, y = make_classification(150, 5, weights=[0.8], random_state=0)


def repeats(seed):
    return np.random.default_rng(seed).integers(3, size=(40, 2)).astype(float)


@given(st.integers(0, 99), st.sampled_from([0, 1, 2**0.5, np.inf]), st.booleans(), st.booleans())
def test_radius_neighbors(seed, radius, own_rows, by_distance):
    rows = repeats(seed)
    queries = None if own_rows else repeats(seed + 1) * 2
    model = ours.NearestNeighbors(radius=radius).fit(rows)
    distances, indices = model.radius_neighbors(queries, sort_results=by_distance)
    for query, table in enumerate(reference.distances(rows, rows if own_rows else queries)):
        order = np.argsort(table, kind="stable") if by_distance else np.arange(len(rows))
        expected = order[(table[order] <= radius) & ((order != query) | (not own_rows))]
        assert_array_equal(indices[query], expected, strict=True)
        assert_array_equal(distances[query], table[expected], strict=True)


@given(st.integers(0, 99), st.integers(1, 39), st.sampled_from([np.array, np.ndarray.tolist, csr_matrix]))
def test_each_rows_own_entry_is_first_even_among_duplicates(seed, k, hold):
    rows = repeats(seed)
    model = ours.KNeighborsTransformer(n_neighbors=k)
    distances, indices = reference.query_self(rows, k)
    for graph in (model.fit_transform(hold(rows)), model.transform(hold(rows))):
        assert graph.format == "csr"
        assert_array_equal(graph.indptr, np.arange(41) * (k + 1))
        assert_array_equal(graph.data.reshape(40, -1), np.c_[np.zeros(40), distances])
        found = graph.indices.reshape(40, -1)
        assert_array_equal(found[:, 0], np.arange(40))
        assert all(len(set(row)) == k + 1 for row in found)
        if model.engine_ == "fastknn":
            assert_array_equal(found[:, 1:], indices)


def test_other_rows_of_the_same_shape_have_no_own_entry():
    graph = ours.KNeighborsTransformer().fit(repeats(0)).transform(repeats(1))
    assert_array_equal(graph.indices.reshape(40, 6), reference.query(repeats(0), repeats(1), 6)[1])


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_kneighbors_graph(mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 1}
    found, expected = ours.kneighbors_graph(X, 4, **options), theirs.kneighbors_graph(X, 4, **options)
    assert type(found) is type(expected)
    assert_allclose(found.toarray(), expected.toarray())


def test_include_self_holds_among_duplicates():
    assert ours.kneighbors_graph(repeats(0), 2, include_self=True).diagonal().all()
    assert not ours.kneighbors_graph(repeats(0), 2).diagonal().any()


@pytest.mark.parametrize(
    "sampler",
    [
        lambda module: SMOTE(k_neighbors=module.NearestNeighbors(n_neighbors=6), random_state=0),
        lambda module: OneSidedSelection(n_neighbors=module.KNeighborsClassifier(1), random_state=0),
    ],
    ids=["SMOTE", "OneSidedSelection"],
)
def test_imbalanced_learn(sampler):
    fitted = sampler(ours)
    rows, labels = fitted.fit_resample(X, y)
    expected_rows, expected_labels = sampler(theirs).fit_resample(X, y)
    assert len(rows) != len(X)
    assert_array_equal(rows, expected_rows)
    assert_array_equal(labels, expected_labels)
    assert (fitted.nn_k_ if isinstance(fitted, SMOTE) else fitted.estimators_[0]).engine_ == "fastknn"


def test_isomap():
    chain = make_pipeline(
        ours.KNeighborsTransformer(n_neighbors=10), Isomap(n_neighbors=10, metric="precomputed")
    )
    assert_allclose(chain.fit_transform(X), Isomap(n_neighbors=10).fit_transform(X), atol=1e-6)


def test_tsne():
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    embedding = make_pipeline(ours.KNeighborsTransformer(n_neighbors=31), tsne).fit_transform(X)
    assert trustworthiness(X, embedding) > 0.9
