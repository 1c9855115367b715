from typing import Any

import numpy as np
from numpy.typing import NDArray

DTYPES: tuple[np.dtype[Any], ...]

def centre(
    rows: NDArray[Any],
    mean: NDArray[np.float64],
    scale: NDArray[np.float64] | None,
    result: NDArray[np.float64],
    n_jobs: int | None,
) -> None: ...
