from typing import Any

import numpy as np
from numpy.typing import NDArray

def mean_losses(
    losses: NDArray[Any], strata: NDArray[Any] | None, units: NDArray[Any] | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
