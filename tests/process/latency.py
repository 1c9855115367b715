"""`python -m tests.process.latency` prints how long Ctrl-C can go unanswered in large calls.

A signal arrives every millisecond, and the longest gap between two runs of its handler is the longest wait.
Then the call is interrupted halfway, to time how long it takes to wind down.
On a busy machine, add `--cpu` to count the process's CPU time instead of the clock's.
"""

import signal
import sys
import time
from contextlib import suppress

import numpy as np

from fastknn import Index, KNNClassifier, select_k

LONGEST_RUN = 1.5
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


def watch(call, seconds):
    """(the call's time, the longest gap, the time from the interrupt after `seconds` to the return)."""
    times = [clock()]

    def note(*_):
        if times[-1] - times[0] <= seconds:
            times.append(clock())
            if times[-1] - times[0] > seconds:
                raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    with suppress(KeyboardInterrupt):
        call()
        seconds = -1  # no interrupt from here on
    signal.setitimer(signal.ITIMER_REAL, 0)
    gaps = np.diff([*times, clock()])
    return gaps.sum(), gaps.max(), gaps[-1]


def calls(X):
    index, y = Index(X).prepare(), np.arange(len(X)) % 3
    powers = Index(X, metric="minkowski", p=3, copy=False).prepare()
    radius = np.median(index.query(X[:9], 100)[0][:, -1])
    return {
        "build": lambda: Index(X).prepare(),
        "add": lambda: Index(X).add(X),
        "query, k=10": lambda: index.query(X[:2_000_000], 10),
        "query, k=1000000": lambda: index.query(X[:4], 1_000_000),
        "query, minkowski": lambda: powers.query(X[:200_000], 100),
        "query_self": lambda: index.query_self(3),
        "query_radius": lambda: index.query_radius(X[:300_000], radius),
        "fit and predict": lambda: KNNClassifier().fit(X, y).predict(X),
        "select_k": lambda: select_k(X, y, [1, 3, 5]),
    }


def main():
    print(f"{'rows':>18}  {'call':<18}{'ran':>8}{'longest gap':>13}{'winding down':>14}")
    for n, d in [(10_000_000, 3), (1_000_000, 128)]:
        for name, call in calls(np.random.default_rng(0).random((n, d), np.float32)).items():
            seconds, gap, _ = watch(call, LONGEST_RUN)
            ending = watch(call, min(seconds, LONGEST_RUN) / 2)[2]
            print(f"{n:>12,} x {d:<3}  {name:<18}{seconds:>7.2f}s{gap:>12.3f}s{ending:>13.3f}s", flush=True)


if __name__ == "__main__":
    main()
