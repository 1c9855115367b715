import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastknn._duplicates import content_ranks, distinct_rows


@given(st.integers(0, 2**32), st.sampled_from([np.int8, np.float16, np.float32]))
def test_rows_are_told_apart_and_ranked_by_value_alone(seed, dtype):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, size=(200, 4)) * rng.choice([-1.0, 1.0], size=(200, 4))  # has both 0.0 and -0.0
    points, codes = distinct_rows(X)
    assert len(points) == len(set(map(tuple, X)))
    assert np.array_equal(points[codes], X)

    other_points, other_codes = distinct_rows(np.asfortranarray(X[::-1].astype(dtype)))
    assert np.array_equal(content_ranks(other_points)[other_codes], content_ranks(points)[codes][::-1])


def test_true_is_one_value_whatever_byte_holds_it():
    assert distinct_rows(np.array([[1], [255], [0]], np.uint8).view(bool))[1].tolist() == [0, 0, 1]
