"""`python -m fastknn`: generates a problem, chooses k, classifies, and sets the error beside the theory."""

import argparse
import time

import numpy as np

from fastknn import KNNClassifier, cover_hart_bounds, estimate_bayes_error, runtime_info, select_k
from fastknn.datasets import Gaussians

_TRAIN_ROWS, _TEST_ROWS = 3_000, 200_000


def main() -> None:
    problem = Gaussians(n_classes=10, n_features=2, separation=3.0)
    X, y = problem.sample(_TRAIN_ROWS)
    X_test, y_test = problem.sample(_TEST_ROWS)
    print(f"1. Generate\n{problem.n_classes} overlapping Gaussian classes in {problem.n_features} columns")
    print(f"  {_TRAIN_ROWS:,} rows to train on and {_TEST_ROWS:,} to test on")

    selection = select_k(X, y)
    print(f"\n2. Choose k\n{selection}")

    start = time.perf_counter()
    predicted = KNNClassifier(selection.k).fit(X, y).predict(X_test)
    seconds = time.perf_counter() - start
    error, runtime = np.mean(predicted != y_test), runtime_info()
    print(f"\n3. Classify the test rows with k = {selection.k}")
    print(f"  accuracy        {1 - error:.2%}")
    print(f"  speed           {_TEST_ROWS / seconds:,.0f} rows a second ({seconds:.3f} s to fit and predict)")
    print(f"  instruction set {runtime['isa']}, threads: {runtime['threads']}")

    print(f"\n4. Ask the training rows how good any classifier could be\n{estimate_bayes_error(X, y)}")

    low, high = cover_hart_bounds(problem.bayes_error, problem.n_classes)
    print("\n5. Compare with the truth, which is known for this problem")
    print(f"  Bayes error     {problem.bayes_error:.2%}")
    print(f"  Cover-Hart      {low:.2%} to {high:.2%} for k-NN on unlimited data")
    print(f"  test error      {error:.2%} with k = {selection.k}")
    print(f"                  {1 - KNNClassifier(1).fit(X, y).score(X_test, y_test):.2%} with k = 1")


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m fastknn", description=__doc__).parse_args()
    main()
