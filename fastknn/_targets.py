"""What an estimator knows about its rows: immutable snapshots that grow in amortised constant time."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastknn._labels import Tally, check_classes, merge_classes
from fastknn._vote import ClassScale, ClassWeight, class_scale

Array = NDArray[Any]


def _appended(values: Array, store: Array, new: Array) -> tuple[Array, Array]:
    """(values + new, their store). `values` starts `store`, and earlier snapshots never see what follows."""
    used, needed = len(values), len(values) + len(new)
    if needed > len(store):
        store = np.empty((needed + needed // 2, *values.shape[1:]), values.dtype)
        store[:used] = values
    if len(new):  # a full store may be a read-only memory map
        store[used:needed] = new
    return store[:needed], store


class Labels(NamedTuple):
    """A classifier's labels: row i has classes[values[i]]."""

    values: NDArray[np.int32]
    store: NDArray[np.int32]
    classes: Array
    counts: NDArray[np.int64]
    scale: ClassScale

    @classmethod
    def of(cls, tally: Tally, class_weight: ClassWeight, *, complete: bool = True) -> Self:
        classes, codes, counts = tally
        check_classes(classes)
        return cls(
            codes, codes, classes, counts, class_scale(class_weight, classes, counts, complete=complete)
        )

    def extended(self, classes: Array, codes: Array, class_weight: ClassWeight) -> "Labels":
        """These labels followed by classes[codes]."""
        check_classes(classes)
        merged, old_codes, new_codes = merge_classes(self.classes, classes)
        values, store = self.values, self.store
        if old_codes[-1] != len(old_codes) - 1:  # a new class sorts before an old one
            values = store = old_codes.take(values)
        added = new_codes.take(codes)
        counts = np.bincount(added, minlength=len(merged))
        counts[old_codes] += self.counts
        scale = class_scale(class_weight, merged, counts, complete=False)
        return Labels(*_appended(values, store, added), merged, counts, scale)


class Targets(NamedTuple):
    """A regressor's targets, (rows,) or (rows, outputs)."""

    values: NDArray[np.float64]
    store: NDArray[np.float64]

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> Self:
        return cls(values, values)

    def matched(self, y: Array) -> Array:
        """y in the shape of these targets."""
        outputs, given = self.values[0].size, int(np.prod(y.shape[1:]))
        if given != outputs:
            raise ValueError(f"y has {given} outputs, but the model was fitted with {outputs}")
        return y.reshape(len(y), *self.values.shape[1:])

    def extended(self, y: Array) -> "Targets":
        return Targets(*_appended(self.values, self.store, self.matched(y)))
