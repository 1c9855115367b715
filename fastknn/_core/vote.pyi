from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Weighting(IntEnum):
    UNIFORM = 0
    DISTANCE = 1
    SOFTMAX = 2
    GIVEN = 3

def elect(
    distances: NDArray[Any],
    indices: NDArray[Any],
    codes: NDArray[Any],
    n_classes: int,
    weighting: int,
    temperature: float,
    lowest: bool,
    class_weights: NDArray[Any] | None,
    class_sizes: NDArray[Any] | None,
    ks: NDArray[Any] | None,
    shares: bool,
    truth: NDArray[Any] | None,
    n_jobs: int | None,
) -> NDArray[Any]: ...
def average(
    distances: NDArray[Any],
    indices: NDArray[Any],
    targets: NDArray[Any],
    weighting: int,
    temperature: float,
    ks: NDArray[Any] | None,
    n_jobs: int | None,
) -> NDArray[np.float64]: ...
