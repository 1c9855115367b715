import pickle
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastknn import Index, KNNClassifier, KNNRegressor
from fastknn._validation import as_rows

X = np.array([[0, 1, 7], [1, 0, 2], [1, 5, 3], [0, 9, 9]], float)
Y = [0, 1, 2, 3]
FRAME = pd.DataFrame(X, columns=list("abc"))


class Tensor:
    """Offers only __array__, as tensors do."""

    def __array__(self, dtype=None, copy=None):
        return X


class Capsule:
    """Offers only DLPack."""

    __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__


class DeviceTensor:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("call detach() first")


FORMS = {
    "list": X.tolist(),
    "list of arrays": list(X),
    "fortran": np.asfortranarray(X),
    "strided": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "unaligned read-only": np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "unmasked": np.ma.array(X, mask=False),
    "decimal": [[Decimal(value) for value in row] for row in X],
    "tensor": Tensor(),
    "dlpack": Capsule(),
    "pandas": FRAME,
    "pandas mixed": FRAME.astype({"a": bool, "b": int}),
    "pandas nullable": FRAME.astype({"a": "boolean", "b": "Int64", "c": "Float32"}),
    "pandas categorical": FRAME.astype({"a": bool, "b": "category"}),
    "polars": pl.DataFrame(X, schema=list("abc")).cast({"a": pl.Boolean, "b": pl.Int8}),
    **{str(dtype): X.astype(dtype) for dtype in (">f8", ">i2", "f2", "u1", "u8", "longdouble", "object")},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"standardize": True, "n_components": 2}])
def test_every_form_gives_the_answers_of_a_clean_array(form, options):
    rows = as_rows(FORMS[form])
    assert rows.dtype.isnative and rows.itemsize <= 8 and rows.flags.aligned and type(rows) is np.ndarray
    found = KNNClassifier(3, **options).fit(FORMS[form], Y).kneighbors(FORMS[form])
    assert_array_equal(found, KNNClassifier(3, **options).fit(X, Y).kneighbors(X))


def test_plain_data_is_neither_copied_nor_widened():
    assert as_rows(X) is X
    assert as_rows(FRAME.astype(np.float32)).dtype == np.float32
    assert as_rows(X.astype(">i2")).dtype == np.int16


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (sparse.csr_array(X), TypeError, r"X\.toarray\(\)"),
        (sparse.coo_matrix(X), TypeError, "sparse"),
        (np.ma.masked_equal(X, 5), ValueError, "masked value at row 2, column 1"),
        (list(np.ma.masked_equal(X, 5)), ValueError, "masked value at row 2, column 1"),
        (X + 1j, TypeError, "imaginary"),
        (X.astype(str), TypeError, "text"),
        (FRAME.astype({"b": str}), TypeError, "row 0, column 1, which is text"),
        (pl.DataFrame({"a": [1.0], "b": ["2"]}), TypeError, "text"),
        (X.astype("datetime64[D]"), TypeError, "dates"),
        (FRAME.assign(b=pd.Timestamp(0)), TypeError, "column 1: convert dates"),
        (FORMS["polars"].cast({"b": pl.Date}), TypeError, "column 1 is Date: convert dates"),
        (FORMS["polars"].cast({"b": pl.Duration}), TypeError, "column 1 is Duration.*convert dates"),
        (np.zeros(4, "f8,f8"), TypeError, "structured_to_unstructured"),
        ([[1, 2], [3, None]], ValueError, "missing value at row 1, column 1"),
        (FRAME.astype("Int64").mask(X == 5), ValueError, "row 2, column 1"),
        (FRAME.astype(int).assign(b=pd.Categorical([1, 0, None, 9])), ValueError, "row 2, column 1"),
        (
            FRAME.astype(bool).assign(b=pd.Categorical([True, False, None, True])),
            ValueError,
            "row 2, column 1",
        ),
        ([[1, 2], [3]], ValueError, "rows of one length"),
        ([[10**400]], ValueError, "limit"),
        (X[0], ValueError, r"X\.reshape\(1, -1\) for one row"),
        (pd.Series(list(X)), ValueError, r"numpy\.stack"),
        (X[None], ValueError, "flatten"),
        (iter(X), TypeError, "not iterator"),
        (None, TypeError, "not NoneType"),
        (DeviceTensor(), TypeError, "detach"),
    ],
)
def test_unreadable_input_gets_advice(bad, error, message):
    with pytest.raises(error, match=message):
        KNNClassifier(1).fit(bad, np.arange(len(bad)) if isinstance(bad, list) else Y)


@pytest.mark.parametrize(("y", "message"), [(list("0123"), "text"), ([0, 1, np.inf, 3], "infinity at row 2")])
def test_bad_targets(y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        KNNRegressor().fit(X, y)


@pytest.mark.parametrize("model", [KNNClassifier, KNNRegressor])
@pytest.mark.parametrize("table", [FRAME, FORMS["polars"]])
def test_column_names_are_checked(model, table):
    fitted = model(1).fit(table, Y)
    assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
    for same in (FRAME, FORMS["polars"], X, pd.DataFrame(X)):
        assert_array_equal(fitted.predict(same), Y)
    for call in (fitted.predict, fitted.kneighbors, lambda rows: fitted.partial_fit(rows, Y)):
        with pytest.raises(ValueError, match="another order"):
            call(table[["b", "a", "c"]])
        with pytest.raises(ValueError, match=r"missing \['c'\], unexpected \['z'\]"):
            call(FRAME.rename(columns={"c": "z"}))
    assert not hasattr(fitted.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("table", [FRAME, FORMS["polars"]])
def test_an_index_checks_column_names(table):
    for index in (Index(table), pickle.loads(pickle.dumps(Index(table)))):
        for same in (FRAME, X, pd.DataFrame(X)):
            assert_array_equal(index.query(same)[1].ravel(), Y)
        for call in (index.query, index.add, partial(index.query_radius, radius=1)):
            with pytest.raises(ValueError, match="another order"):
                call(table[["b", "a", "c"]])
        assert len(index) == len(X)


def test_numbered_columns_in_another_order():
    with pytest.raises(ValueError, match="another order"):
        KNNClassifier(1).fit(pd.DataFrame(X), Y).predict(pd.DataFrame(X)[[2, 1, 0]])
