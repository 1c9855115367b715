import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastknn._core.losses import mean_losses


@given(st.integers(0, 2**32), st.sampled_from([None, 1e-200, 1, 1e300]), st.booleans(), st.booleans())
def test_means_and_standard_errors_equal_their_definition(seed, size, stratified, grouped):
    rng = np.random.default_rng(seed)
    losses = rng.random((50, 3)) * [0, 1, 1]
    losses = losses > 0.5 if size is None else losses
    strata = rng.choice([0, 2, 3], 50) if stratified else np.zeros(50, int)
    units = np.sort(rng.integers(9, size=50)) if grouped else np.arange(50)

    alike = strata[:, None] == strata
    shares = 1 / (alike.sum(axis=1, keepdims=True) * len(set(strata)))
    residuals = (losses - alike * 1.0 @ losses / alike.sum(axis=1, keepdims=True)) * shares
    by_unit = (np.unique(units)[:, None] == units) @ residuals
    expected = np.array([(losses * shares).sum(axis=0), np.linalg.norm(by_unit, axis=0)])

    table = losses if size is None else losses * size
    found = mean_losses(table, strata if stratified else None, units if grouped else None)
    assert_allclose(np.divide(found, size or 1), expected, atol=1e-14)


@pytest.mark.parametrize(("strata", "units"), [([0], None), ([0, -1], None), (None, [0])])
def test_nothing_is_read_out_of_range(strata, units):
    with pytest.raises(ValueError, match="each row"):
        mean_losses(np.zeros((2, 1)), strata and np.array(strata), units and np.array(units))
