"""What the plan chooses when left alone, judged by counted work. The limits are loose: they catch a crawl."""

from unittest.mock import Mock

import numpy as np
import pytest

from fastknn import Index, _plan, _runtime
from fastknn._survey import Survey
from tests import reference
from tests.core.problems import KINDS, check_query, check_radius

N, QUERIES, K = 8000, 48, 5
NORMS = ["euclidean", "manhattan", "chebyshev"]


def with_outliers(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.integers(n, size=8), rng.integers(d, size=8)] = 1e6
    return X


def one_hot(rng, n, d):
    """Categories beside a few measurements on a far larger scale."""
    return np.hstack([1000 * rng.random((n, 4)), np.eye(d - 4)[rng.integers(d - 4, size=n)]])


SHAPES = KINDS | {
    "blobs": lambda rng, n, d: (
        20 * rng.normal(size=(30, d))[rng.integers(30, size=n)] + rng.normal(size=(n, d))
    ),
    "far offset": lambda rng, n, d: rng.normal(size=(n, d)) + 1e9,
    "outliers": with_outliers,
    "fill values": lambda rng, n, d: np.where(rng.random((n, d)) < 1e-4, 9.97e36, rng.normal(size=(n, d))),
    "timestamp": lambda rng, n, d: np.where(np.arange(d), rng.normal(size=(n, d)), 1.7123456789e18),
    "three levels": lambda rng, n, d: rng.integers(3, size=(n, d)).astype(np.float32),
    "one-hot": one_hot,
    "identical": lambda rng, n, d: np.full((n, d), 0.1),
    "zeros": lambda rng, n, d: np.zeros((n, d)),
    "one column varies": lambda rng, n, d: rng.normal(size=(n, 1)) * (np.arange(d) == 0),
}


def sample(shape, d, n=N, n_queries=QUERIES):
    data = SHAPES[shape](np.random.default_rng(0), n + n_queries, d)
    return data[:n], data[n:]


def work(index, Q):
    """For a query on a prepared index: the shares of the rows that it looks at, and that it measures."""
    before = index.prepare()._state[0].work
    index.query(Q, K)
    return np.subtract(index._state[0].work, before)[:2] / (len(Q) * len(index))


def is_built(index):
    return any(part.built is not part.plain for part in index._state[1])


@pytest.mark.parametrize("d", [3, 12, 64])
def test_a_few_queries_build_nothing(d):
    X, Q = sample("normal", d)
    index = Index(X)
    index.query(Q[:2], K)
    assert not is_built(index)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
@pytest.mark.parametrize("shape", ["normal", "far offset"])
def test_a_handful_of_queries_is_skimmed(shape, metric):
    X, Q = sample(shape, 40, n_queries=2 * min(8, _runtime.engine.VECTOR_LANES))
    index = check_query(X, Q, K, metric, index=Index(X, metric=metric, n_jobs=1))
    assert not is_built(index)
    assert 0 < index._state[0].work[1] < len(Q) * len(X) / 20


@pytest.mark.parametrize(("n", "k", "builds"), [(150, 40, False), (N, 1, True)])
def test_many_queries_build_only_where_bytes_beat_float32(n, k, builds):
    X, Q = sample("normal", 64, n, n_queries=300)
    index = Index(X)
    index.query(Q, k)
    assert is_built(index) == builds


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
@pytest.mark.parametrize("copies", [1, 12])
def test_large_k_scans_past_the_cells(metric, copies):
    """No forced path does: each uses what it has built."""
    X, Q = sample("normal", 40, n=4800 // copies, n_queries=20)
    X = np.tile(X, (copies, 1))
    index = check_query(X, Q, 1600, metric, index=Index(X, metric=metric, n_jobs=1).prepare())
    assert is_built(index)
    assert index._state[0].work[0] == len(Q) * len(X) // copies


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("shape", "least", "most"), [("low rank", 0, 0.5), ("normal", 0.7, 1)])
def test_a_trial_finds_that_few_dimensions_leave_few_rows_in_doubt(shape, least, most):
    X, Q = sample(shape, 300, n=900, n_queries=600)
    index = Index(X)
    index.query(Q, 100)
    part = index._state[1][0]
    assert least <= part.built.doubt / part.plain.doubt <= most
    assert is_built(index)
    check_query(X, Q[:12], 100, index=index)


@pytest.mark.usefixtures("isa")
def test_cells_that_a_review_keeps_learn_its_count_of_doubt():
    index = Index(sample("low rank", 300, n=1000)[0])
    index._rebuild(0, 2000, _plan.Call(2000, K))
    before = index._state[1][0]
    index._rebuild(0, 2000, _plan.Call(2000, 100))
    after = index._state[1][0]
    assert after.recipe == before.recipe is not None
    assert after.built.doubt < before.built.doubt / 2


@pytest.mark.parametrize("d", [3, 12, 64])
def test_single_queries_add_up_to_a_build(d):
    X, Q = sample("normal", d, n_queries=300)
    index = Index(X)
    for query in Q:
        index.query(query[None], K)
    assert is_built(index)


@pytest.mark.parametrize(("n", "d", "builds"), [(100, 2, False), (100, 24, False), (1500, 2, True)])
def test_many_queries_need_no_build_on_a_tiny_table(n, d, builds):
    X, Q = sample("normal", d, n, n_queries=2000)
    index = check_query(X, Q, K, index=Index(X))
    assert is_built(index) == builds
    assert builds or index._state[0].work[1] < 20  # a podium measures for itself


def test_a_tiny_table_of_copies_is_linked():
    X, Q = sample("normal", 3, n=20, n_queries=2000)
    X = np.tile(X, (20, 1))
    assert check_query(X, Q, 1, index=Index(X))._state[0].segments[0].shape == (20, 3)


@pytest.mark.parametrize("value", [1e30, 1e-120])
def test_a_table_that_ranks_cannot_settle_is_built_at_once(value):
    X, Q = (rows.astype(np.float64) for rows in sample("normal", 2, n=150, n_queries=2000))
    X[5] = value
    assert is_built(check_query(X, Q, K, index=Index(X)))


def test_queries_that_ranks_cannot_settle_count_towards_a_build():
    X, Q = sample("normal", 2, n=150, n_queries=2000)
    index = Index(X)
    for _ in range(2):
        index.query(Q + 1e6, K)
    assert is_built(index)


def test_calls_on_a_podium_add_up_to_a_tree_where_that_is_quicker():
    X, Q = sample("normal", 2, n=800, n_queries=96)
    index = Index(X)
    index.query(Q, 4)
    assert not is_built(index)
    for _ in range(50):
        index.query(Q, 4)
    assert is_built(index)


def test_leaves_shrink_as_queries_add_up():
    X, Q = sample("normal", 2, n=100_000, n_queries=20_000)
    index, looked = Index(X, n_jobs=1), []
    for batch in (Q[:300], Q):
        index.query(batch, 1)
        before = index._state[0].work[0]
        index.query(Q[:30], 1)  # too few to flock, which would look at more
        looked.append((index._state[0].work[0] - before) / 30)
    assert len(X) / 20 > looked[0] > 5 * looked[1]


@pytest.mark.parametrize(("k", "builds"), [(1, False), (400, True)])
def test_large_k_repays_a_tree_sooner(k, builds):
    X, Q = sample("normal", 2, n=20_000, n_queries=24)
    assert is_built(check_query(X, Q, k, index=Index(X))) == builds


def test_a_walk_that_fills_its_trial_rules_out_a_tree(rng):
    X = rng.standard_t(2, (200_000, 14)) * rng.lognormal(size=14)
    segment = Index(X)._state[0].segments[0]
    assert _plan._tree_if_quick(segment, 1e4, _plan.Call(k=256), 1) == (None, np.inf)


def test_a_large_call_affords_a_tree_that_single_queries_would_not(rng):
    segment = Index(rng.normal(size=(4000, 6)))._state[0].segments[0]
    trees = [
        [
            _plan._tree_if_quick(segment, 1e5, _plan.Call(queries, k), 1)[0] is not None
            for queries in (1, 20_000)
        ]
        for k in (1, 3, 10)
    ]
    assert [False, True] in trees
    assert [True, False] not in trees


def test_a_survey_counts_what_it_says(rng):
    X = np.vstack([rng.normal(size=(200, 9)), 30 + 0.1 * rng.normal(size=(56, 9))])
    segment = Index(X)._state[0].segments[0]
    survey, (units, lengths) = Survey(segment, 256, 1), _runtime.engine.directions(segment, None)
    probes, points = np.arange(0, 256, 8), units * lengths[:, None].astype(np.float64)
    table = reference.distances(points, points[probes], "euclidean", 2)
    table[np.arange(32), probes] = np.inf
    assert survey.share == pytest.approx((table <= 2 * table.min(axis=1, keepdims=True)).mean(), rel=0.02)
    assert survey.crowd == pytest.approx((table <= 0.03 * lengths[probes, None]).mean())
    assert survey.spread == pytest.approx(32 * 256 / (np.sum((units @ units[probes].T) ** 2) - 32), rel=1e-3)
    assert survey.centrality == pytest.approx(
        1 - 2 * (lengths < lengths[table.argmin(axis=1), None]).mean(), abs=0.02
    )


def test_nothing_is_built_after_prepare():
    X, Q = sample("low rank", 64, n=2000, n_queries=10_000)
    index = Index(X).prepare()
    searcher = index._state[0]
    index.query(Q, 1)
    assert index._state[0] is searcher


@pytest.mark.parametrize(("shape", "d"), [("normal", 3), ("blobs", 12), ("low rank", 64), ("ties", 40)])
def test_the_same_calls_do_the_same_work(shape, d):
    X, Q = sample(shape, d, n_queries=1500)
    counts = []
    for _ in range(2):
        index = Index(X, n_jobs=1)
        for batch in np.split(Q, [1, 100]):
            index.query(batch, K)
        counts.append(index._state[0].work)
    assert counts[0] == counts[1] > (0, 0)


@pytest.mark.parametrize("metric", [*NORMS, "cosine"])
@pytest.mark.parametrize(
    ("shape", "d", "most"),
    [("normal", 3, 0.1), ("blobs", 32, 0.5), ("low rank", 96, 0.5), ("repeats", 32, 0.01)],
)
def test_structure_is_pruned(shape, d, most, metric):
    X, Q = sample(shape, d)
    looked, _ = work(Index(X, metric=metric, n_jobs=1), Q)
    assert 0 < looked < most


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    ("shape", "metric"),
    [
        *(
            (shape, metric)
            for shape in ("normal", "outliers", "far offset", "offset", "scales", "one-hot")
            for metric in NORMS
        ),
        ("heavy tails", "euclidean"),
        ("heavy tails", "cosine"),
        ("heavy tails", "manhattan"),
    ],
)
def test_messy_tables_leave_few_rows_to_measure(shape, metric):
    X, Q = sample(shape, 32)
    looked, measured = work(Index(X, metric=metric, n_jobs=1), Q)
    if _runtime.engine.VECTOR_LANES == 16 and metric == "chebyshev" and shape in ("scales", "one-hot"):
        assert measured == 0 < looked < 0.05  # these get a tree, whose keys are exact
    else:
        assert 0 < measured < 0.2


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_skewed_columns_leave_few_rows_to_measure(metric):
    data = np.random.default_rng(0).lognormal(0, 1.5, (2000 + QUERIES, 600))
    index = Index(data[:2000], metric=metric, n_jobs=1)
    assert work(index, data[2000:])[1] < 4 * K / 2000
    check_query(data[:2000], data[-6:], K, metric, index=index)


@pytest.mark.parametrize("p", [1.5, 3, 50])
def test_minkowski_takes_few_exact_powers(p):
    X, Q = sample("normal", 32)
    _, measured = work(Index(X, metric="minkowski", p=p, n_jobs=1), Q)
    assert 0 < measured < 0.05


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_answers_stay_the_same_and_planning_is_silent(shape):
    """On just enough rows for a survey, with NumPy set to raise wherever it could warn."""
    for d, metric in ((9, "manhattan"), (64, "euclidean"), (50, "cosine")):
        X, Q = sample(shape, d, n=1024, n_queries=2)
        index = check_query(X, Q, K, metric)
        before = index.query(Q, K)
        with np.errstate(all="raise"):
            index.prepare()
        np.testing.assert_equal(index.query(Q, K), before)


@pytest.mark.parametrize(
    ("shape", "metric"),
    [("fill values", "euclidean"), ("timestamp", "euclidean"), ("three levels", "chebyshev")],
)
def test_extreme_values_and_ties_are_screened(shape, metric):
    X, Q = sample(shape, 64, 4 * N)
    index = Index(X, metric=metric, n_jobs=1)
    assert work(index, Q)[1] < 0.1
    check_query(X, Q[:6], K, metric, index=index)


@pytest.mark.parametrize("path", ["tree", "cells", "tree + repeats"])
def test_a_query_skips_its_own_distant_group(force, path):
    force(path)
    groups = np.arange(N) % 2
    X = np.random.default_rng(0).normal(size=(N, 3)) + 20 * groups[:, None]
    index = Index(X)
    distances, indices = index.query_self(1, groups=groups)
    assert index._state[0].work[0] < N * N / 10
    expected = reference.query(X[1::2], X[:40:2], 1)
    np.testing.assert_equal((distances[:40:2], indices[:40:2]), (expected[0], 2 * expected[1] + 1))


@pytest.mark.parametrize("k", [1, 7, 90, 400])
def test_many_tied_rows_with_many_copies(force, k):
    force("cells + repeats")
    X = np.eye(60, dtype=np.uint8)[np.random.default_rng(0).integers(60, size=3000)]
    check_query(X, np.vstack([np.zeros(60), X[:2]]), k)


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_small_integers_need_no_measuring(isa, metric, dtype):
    """With 16-bit sums, Euclidean codes span only 44 values."""
    span = 44 if metric == "euclidean" and isa.__name__.endswith(("avx512bw", "avx2", "portable")) else 100
    data = np.random.default_rng(0).integers(span, size=(N + QUERIES, 40)).astype(dtype)
    looked, measured = work(Index(data[:N], metric=metric, n_jobs=1), data[N:])
    assert looked > 0
    assert measured < (0.001 if metric == "chebyshev" else 1e-9)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("metric", NORMS)
def test_a_skim_measures_no_small_whole_numbers(force, rng, metric):
    force("skim")
    X, Q = (rng.integers(256, size=(n, 200), dtype=np.uint8) for n in (300, 9))
    assert check_query(X, Q, 40, metric)._state[0].work[1] == 0


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "blobs", "one-hot", "scales", "three levels"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_guesses_at_the_reach_are_seldom_wrong(shape, metric):
    X, Q = sample(shape, 100, n=3000, n_queries=3000)
    index = Index(X, metric=metric, n_jobs=1)
    index.query(Q, K)
    assert index._state[0].work[2] < len(Q) / 10


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("metric", NORMS)
def test_small_integers_keep_fractional_queries_sharp(metric):
    rng = np.random.default_rng(0)
    X, Q = rng.integers(60, 65, (N, 64), np.uint8), rng.uniform(60, 64, (QUERIES, 64))
    assert work(Index(X, metric=metric, n_jobs=1), Q)[1] < 8 * K / N


@pytest.mark.parametrize(("n", "k", "pairs"), [(N, 1, True), (N, 200, False), (400, 1, False)])
def test_query_self_sums_pairs_once_where_that_pays(n, k, pairs):
    X, _ = sample("normal", 96, n)
    index = Index(X, n_jobs=2).prepare()
    assert bool(_plan.mailbox_size(index._state[0], k, None, "euclidean", 2)) == pairs
    if pairs:
        np.testing.assert_equal(index.query_self(k), [side[:, 1:] for side in index.query(X, k + 1)])


def test_mailboxes_are_sized_without_a_rows_own_group():
    X, _ = sample("normal", 128)
    X[1::2] = X[::2] + 0.05 * X[1::2]
    searcher = Index(X).prepare()._state[0]
    alone, grouped = (_plan.mailbox_size(searcher, 1, g, "euclidean", 2) for g in (None, np.arange(N) // 2))
    assert alone > 0
    assert grouped == 0 or grouped > alone


@pytest.mark.parametrize(("n_queries", "linked"), [(100, False), (N, True)])
def test_a_few_copies_are_linked_only_for_many_queries(n_queries, linked):
    X, Q = sample("normal", 40, n=N // 5, n_queries=n_queries)
    index = Index(np.tile(X, (5, 1)))
    assert index.query(Q, 2)[1][:, 1].min() >= len(X)
    assert index._state[0].work[0] / n_queries == pytest.approx(len(X) if linked else N, rel=0.1)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("n_queries", [25, 100])
def test_small_calls_add_up_to_links(n_queries):
    X, Q = sample("normal", 40, n=N // 5, n_queries=n_queries)
    index = Index(np.tile(X, (5, 1)))
    for _ in range(4000 // n_queries):
        before = index._state[0].work[0]
        index.query(Q, 2)
    assert index._state[0].work[0] - before < 2 * len(X) * len(Q)


@pytest.mark.parametrize("seed", range(6))
def test_standardized_categories_keep_their_own_boxes(seed):
    """A few components would tell the categories apart, but not the rows within one."""
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.random((4 * N, 6)), np.eye(48)[rng.integers(14, size=4 * N)]])
    X = (X - X.mean(axis=0)) / X.std(axis=0).clip(1e-9)
    assert work(Index(X[QUERIES:], n_jobs=1), X[:QUERIES])[0] < 0.06


@pytest.mark.parametrize(("spread", "is_projected"), [(0.2, True), (5, False)])
def test_wide_clusters_are_projected_if_they_stand_apart(monkeypatch, spread, is_projected):
    rng, projected = np.random.default_rng(0), Mock(wraps=_runtime.engine.projected)
    data = rng.normal(size=(160, 400))[rng.integers(160, size=9000)] + spread * rng.normal(size=(9000, 400))
    monkeypatch.setattr(_runtime.engine, "projected", projected)
    check_query(data[8:], data[:8], K, index=Index(data[8:]).prepare())
    assert projected.called == is_projected


@pytest.mark.parametrize(("decay", "components"), [(50, range(129, 257)), (600, [0])])
def test_embeddings_get_as_many_components_as_they_need(decay, components):
    """As in sentence embeddings, the variance falls off slowly, and no row is much nearer than the rest."""
    data = np.random.default_rng(0).standard_normal((N + 8, 512), np.float32) * np.exp(
        -np.arange(512) / decay / 2
    )
    index = Index(data[8:], metric="cosine").prepare()
    check_query(data[8:], data[:8], K, "cosine", index=index)
    assert index._state[1][0].recipe.components in components


@pytest.mark.parametrize("are_alike", [True, False])
def test_no_projection_for_queries_unlike_the_rows(are_alike):
    """Far from the rows' few directions, a projected distance is too short to rule any out."""
    rng = np.random.default_rng(0)
    X, Q = (rng.standard_normal((n, 256), np.float32) for n in (N, 100))
    X[:, 12:] *= 0.02
    Q[:, 12:] *= 0.02 if are_alike else 1
    index = Index(X)
    index._review(4 * N, _plan.Call(len(Q), K, rows=index._state[0].checked(Q, None)))
    check_query(X, Q[:8], K, index=index)
    assert (index._state[1][0].recipe.components > 0) == are_alike
    assert index.prepare()._state[1][0].recipe.components > 0


@pytest.mark.parametrize(("shape", "d", "copies"), [("normal", 3, 20), ("low rank", 64, 1)])
def test_a_review_repeats_no_work(shape, d, copies, monkeypatch):
    X, Q = sample(shape, d, n=N, n_queries=8)
    engine = _runtime.engine
    for owner, name in ((_plan, "choose"), (_plan, "build"), (engine, "without_repeats")):
        monkeypatch.setattr(owner, name, Mock(wraps=getattr(owner, name)))
    index = Index(np.tile(X, (copies, 1)))
    for _ in range(1000):
        index.query(Q, K)
    check_query(index.data, Q, K, index=index.prepare())
    recipes = [call.args[0].recipe for call in _plan.build.call_args_list]
    assert 1 < len(recipes) == len(set(recipes)) <= _plan.choose.call_count - (copies == 1)
    assert engine.without_repeats.call_count == (copies > 1)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("k", "least", "most"), [(20, 20, 25), (N, 1, N / 8)])
def test_a_radius_is_scanned_in_float32_until_it_takes_in_too_many_rows(k, least, most):
    X, Q = sample("normal", 40, n_queries=16)
    radii = reference.query(X, Q, k)[0][:, -1]
    index = Index(X, n_jobs=1)
    assert index.query_radius(Q, radii)[2][-1] == k * len(Q)
    assert not is_built(index)
    assert least <= index._state[0].work[1] / len(Q) <= most
    check_radius(Q, k, index)


@pytest.mark.usefixtures("isa")
def test_threads_add_no_work_where_cells_prune(force):
    X, Q = sample("low rank", 36, n=200_000, n_queries=12)
    index, looked = Index(X).prepare(), []
    for n_threads in (2, 1):
        force(None, n_threads)
        looked.append(work(index, Q)[0])
    assert looked[0] < 1.5 * looked[1] < 0.05


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("n_threads", [2, 9])
def test_threads_split_the_cells_of_a_partition_that_prunes_little(force, n_threads):
    force("cells", n_threads)
    X, Q = sample("normal", 64, n=100_000 if n_threads > 2 else 30_000, n_queries=3)
    index = Index(X)
    for _ in range(2):  # the first call shows how little
        check_query(X, Q, K, index=index)
