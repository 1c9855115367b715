"""Tables as blocks of whole rows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastknn._validation import as_rows


class Block(NamedTuple):
    start: int
    length: int
    rows: Any  # an array, or the Delayed of one


def sized(values: Any) -> Any:
    """A Dask array or frame as a Dask array with known chunk sizes."""
    array = da.asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def as_table(X: Any, name: str) -> Any:
    """X as a 2-D Dask array that is split only between rows."""
    table = sized(X) if dask.is_dask_collection(X) else da.from_array(as_rows(X, name), name=False)
    if table.ndim != 2:
        raise ValueError(f"{name} must be 2-D (rows x columns), not of shape {table.shape}")
    return table.rechunk({1: -1})


def row_blocks(array: Any) -> list[Block]:
    """The chunks of an array that is split only between rows, empty ones included."""
    lengths = array.chunks[0]
    return list(map(Block, accumulate(lengths, initial=0), lengths, array.to_delayed().ravel()))


@contextmanager
def rows_counted_from(start: int) -> Iterator[None]:
    """Make an error about a block name the row of the whole table."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = re.sub(r"(?<=at row )\d+", lambda row: str(start + int(row[0])), str(error))
        error.args = (message,)
        raise
