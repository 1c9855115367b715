from typing import Any

import numpy as np
from numpy.typing import NDArray

def count_labels(
    labels: NDArray[Any],
) -> tuple[NDArray[Any], NDArray[np.int32], NDArray[np.int64]] | None: ...
def number_objects(items: list[Any]) -> tuple[dict[Any, int], NDArray[np.int32]]: ...
