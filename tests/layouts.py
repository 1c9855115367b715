"""The dtypes and memory layouts that users hold their rows in."""

import numpy as np

DTYPES = [np.dtype(code) for code in "?bBhHiIqQefd"]


def every_other(X):
    wide = np.zeros((2 * len(X), 2 * X.shape[1]), X.dtype)
    wide[::2, 1::2] = X
    return wide[::2, 1::2]


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


# Each gives the same values as its argument.
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": every_other,
    "padded rows": lambda X: np.pad(X, ((0, 0), (0, 3)), constant_values=1)[:, :-3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
    "read-only": lambda X: np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape),
    "unaligned": unaligned,
}


def whole_range(rng, shape, dtype):
    """Values from all over a dtype's range, as far as fastknn accepts them."""
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return (rng.uniform(-1, 1, shape) * min(float(np.finfo(dtype).max), 1e150)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
