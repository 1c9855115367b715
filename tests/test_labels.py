import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from fastknn import KNNClassifier, estimate_bayes_error, select_k
from fastknn._labels import encode_labels, tally_labels
from fastknn._validation import as_group_codes

BIG = [2**53 + 1, 2**53, 2**53 + 1]
DAYS = [datetime.date(2020, 1, day) for day in (2, 1, 2)]


@dataclass(order=True)
class Unhashable:
    rank: int


@given(arrays.arrays(arrays.integer_dtypes() | arrays.unicode_string_dtypes(max_len=5), (40,)))
def test_codes_equal_numpy_unique(y):
    for found, expected in zip(
        encode_labels(y[::2], 20), np.unique(y[::2], return_inverse=True), strict=True
    ):
        assert_array_equal(found, expected)


@given(
    st.sampled_from([*"?bBhHiIqQefdg", ">i4", ">f8"]),
    st.sampled_from([0, -3, 120, 250, 2**15 - 9, 2**29 - 9, -(2**29) - 9, 2**31 - 9, 2**32, 2**62]),
    st.lists(st.integers(0, 20) | st.just(2000), min_size=1, max_size=30),
)
def test_whole_numbers_are_tallied_in_any_dtype_and_range(dtype, low, offsets):
    with np.errstate(over="ignore"):
        y = (low + np.array(offsets)).astype(dtype)[::-1]
    tally = tally_labels(y, len(y))
    for found, expected in zip(tally, np.unique(y, return_inverse=True, return_counts=True), strict=True):
        assert_array_equal(found, expected)
    assert tally[0].dtype.type == y.dtype.type


@pytest.mark.parametrize("value", [0.5, np.inf, -np.inf])
@pytest.mark.parametrize("holder", [list, np.array, np.float16, lambda y: pd.Series(y, dtype=object)])
def test_measurements_are_not_labels(value, holder):
    X, y = np.arange(4)[:, None], holder([1, 1, 2, value])
    fitted = KNNClassifier(1).fit(X, [1, 1, 2, 2])
    for call in (fitted.fit, fitted.partial_fit, fitted.score, KNNClassifier().partial_fit):
        with pytest.raises(ValueError, match=f"{value}.*KNNRegressor"):
            call(X, y)
    assert fitted.predict(X).tolist() == [1, 1, 2, 2]
    with pytest.raises(ValueError, match="KNNRegressor"):
        select_k(X, y, scoring="error")
    with pytest.raises(ValueError, match="not measurements"):
        estimate_bayes_error(X, y)
    assert as_group_codes(y, 4).max() == 2


def test_many_distinct_labels():
    y = np.random.default_rng(0).integers(100_000, size=200_000) * 2.0**40
    classes, codes = encode_labels(y, len(y))
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[codes], y)


@pytest.mark.parametrize(
    ("y", "expected", "kind"),
    [
        (BIG, BIG, "i"),
        (pd.Series(BIG, dtype="Int64"), BIG, "i"),
        (pd.Series(BIG, dtype="Int64").astype("category"), BIG, "i"),
        (pd.DataFrame({"y": BIG}, dtype="Int64"), BIG, "i"),
        (pl.Series(BIG), BIG, "i"),
        ([[label] for label in BIG], BIG, "i"),
        ([np.array(label) for label in BIG], BIG, "i"),
        ([2**63 + 1, -1, 2**63], [2**63 + 1, -1, 2**63], "O"),
        (range(3), [0, 1, 2], "i"),
        (pd.Series([True, False, True], dtype="boolean"), [True, False, True], "b"),
        (np.array([0.0, -0.0, 5.0]), [0.0, 0.0, 5.0], "f"),
        (np.array([0.0, -0.0, 1e20]), [0.0, 0.0, 1e20], "f"),
        (["b", "a", "bb"], ["b", "a", "bb"], "U"),
        (["a\0", "a", "b"], ["a\0", "a", "b"], "O"),
        (pd.Series(["b", "a", "b"], dtype="string"), ["b", "a", "b"], "O"),
        (pd.Categorical(["b", "a", "b"], categories=["z", "b", "a"]), ["b", "a", "b"], "O"),
        (pl.Series(["b", "a", "b"], dtype=pl.Categorical), ["b", "a", "b"], "OU"),
        (np.array(DAYS, "datetime64[D]"), DAYS, "M"),
        (DAYS, DAYS, "O"),
        ([(1, "b"), (1, "a"), (0, "c")], [(1, "b"), (1, "a"), (0, "c")], "O"),
        ([Unhashable(2), Unhashable(1), Unhashable(2)], [Unhashable(2), Unhashable(1), Unhashable(2)], "O"),
    ],
)
def test_labels_keep_their_values_and_type(y, expected, kind):
    X = [[0], [1], [2]]
    model = KNNClassifier(1).fit(X, y)
    predicted = model.predict(X)
    assert predicted.tolist() == expected
    assert predicted.dtype.kind in kind
    assert model.score(X, y) == 1
    assert len(model.classes_) == len(set(map(repr, expected)))


@pytest.mark.parametrize(
    "y",
    [
        [1, None, 2],
        ["a", float("nan"), "b"],
        np.array([1, np.nan, 2]),
        np.array(["2020", "NaT", "2021"], "datetime64[Y]"),
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series(["a", None, "b"], dtype="string"),
        pd.Categorical(["a", None, "b"]),
        pl.Series([1, None, 2]),
        pl.Series(["a", None, "b"]),
    ],
)
def test_missing_labels_and_groups(y):
    with pytest.raises(ValueError, match="y has a missing value at row 1"):
        encode_labels(y, 3)
    with pytest.raises(ValueError, match="groups has a missing value at row 1"):
        as_group_codes(y, 3)


def test_numbers_and_text_are_not_merged():
    with pytest.raises(TypeError, match="one sortable type"):
        encode_labels([1, "1"], 2)


@pytest.mark.parametrize("y", [np.eye(2), [[0, 1], [1, 0]], "ab", {0, 1}])
def test_labels_must_be_one_column(y):
    with pytest.raises(ValueError, match="1-D"):
        encode_labels(y, 2)


def test_true_is_one_label_whatever_byte_holds_it():
    classes, codes, counts = tally_labels(np.array([1, 255, 0, 2], np.uint8).view(bool), 4)
    assert (classes.tolist(), codes.tolist(), counts.tolist()) == ([False, True], [1, 1, 0, 1], [1, 3])
