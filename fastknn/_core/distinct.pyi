import numpy as np
from numpy.typing import NDArray

def number_rows(data: NDArray[np.uint8]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
