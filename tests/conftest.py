import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Load a set from the folder named by FASTKNN_DATA as (X_train, y_train, X_test, y_test), or skip."""

    def load(name):
        path = Path(os.environ.get("FASTKNN_DATA", "")) / f"{name}.npz"
        if not path.is_file():
            pytest.skip(f"FASTKNN_DATA names no folder with {path.name}")
        with np.load(path) as arrays:
            return tuple(arrays[key] for key in ("X_train", "y_train", "X_test", "y_test"))

    return load
