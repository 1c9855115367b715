"""`python -m tests.dispatch ISA ...` checks that this CPU gets just those engines, and that the first works.

A plain script rather than a test, because it runs on emulated CPUs, where pytest is slow to start.
"""

import importlib
import os
import sys

import numpy as np

import fastknn
from fastknn import _plan, _runtime
from tests.core.problems import METRICS, PATHS, check_query, draw


def main(expected):
    info = fastknn.runtime_info()
    assert (info["isa"], info["available_isas"]) == (expected[0], expected), info
    for i, _plan.forced in enumerate(PATHS):
        metric, p = METRICS[i % len(METRICS)]
        check_query(*draw("normal", i, 300, 20, 21), 5)
        check_query(*draw("heavy tails", i, 300, 20, 3, metric), 5, metric, p)
    X, y = np.arange(20.0).reshape(10, 2), np.arange(10) // 5
    assert fastknn.KNNClassifier("auto", n_components=1).fit(X, y).score(X, y) >= 0.9

    for isa in sorted({"avx512", "avx512bw", "avx2", "neon"} - set(expected)):
        os.environ["FASTKNN_ISA"] = isa
        with np.testing.assert_raises_regex(ImportError, f"FASTKNN_ISA is '{isa}'"):
            importlib.reload(_runtime)
    print("passed with", info)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
