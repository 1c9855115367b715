"""The vote in plain Python, one query at a time. Shares no code with the package."""

import math
from collections import Counter

import numpy as np


def neighbor_weights(distances, weights="uniform", temperature=1.0):
    if weights == "uniform":
        return [1.0] * len(distances)
    if weights == "softmax":
        return [math.exp((distances[0] - d) / temperature) for d in distances]
    return [float(d == 0) if distances[0] == 0 else 1 / d for d in distances]


def classify(distances, indices, y, *, class_weight=None, tie_break="nearest", **weighting):
    """(labels, shares)."""
    classes, sizes = sorted(set(y)), Counter(y)
    labels, shares = [], []
    for near, rows in zip(distances, indices, strict=True):
        tally = {}  # in order of each class's nearest member
        for weight, row in zip(neighbor_weights(near, **weighting), rows, strict=True):
            tally[y[row]] = tally.get(y[row], 0) + weight
        for label in tally:
            if class_weight == "balanced":
                tally[label] /= sizes[label]
            elif class_weight:
                tally[label] *= class_weight.get(label, 1)
        labels.append(max(tally if tie_break == "nearest" else sorted(tally), key=tally.get))
        shares.append([tally.get(label, 0) / sum(tally.values()) for label in classes])
    return np.array(labels), np.array(shares)


def regress(distances, indices, y, **weighting):
    return np.array(
        [
            np.average(y[rows], axis=0, weights=neighbor_weights(near, **weighting))
            for near, rows in zip(distances, indices, strict=True)
        ]
    )
