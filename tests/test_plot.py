import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from fastknn import KNNClassifier, cover_hart_bounds, estimate_bayes_error, plot, select_k
from fastknn.datasets import Gaussians
from tests import reference

plt.switch_backend("agg")
X, y = Gaussians(3).sample(120)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def labelled(ax, start):
    return next(artist for artist in ax.get_children() if str(artist.get_label()).startswith(start))


@pytest.mark.parametrize(
    "draw",
    [
        lambda **ax: plot.neighbors(X, y, [0, 0], **ax),
        lambda **ax: plot.decision_boundary(X, y, resolution=20, **ax),
        lambda **ax: plot.error_curve(select_k(X, y), **ax),
        lambda **ax: plot.cover_hart(n_classes=3, **ax),
    ],
)
def test_each_picture_is_labelled_and_goes_on_the_given_axes_or_a_new_figure(draw):
    ax = plt.figure().add_subplot()
    assert draw(ax=ax) is ax
    assert len(plt.get_fignums()) == 1
    assert all([ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()])
    ax.figure.canvas.draw()
    assert draw().figure is not ax.figure


def test_the_circle_encloses_the_neighbours():
    distances, indices = reference.query(X, [[0.5, 1]], 7)
    ax = plot.neighbors(pd.DataFrame(X, columns=["width", "height"]), y, [0.5, 1], 7)
    assert (ax.patches[0].center, ax.patches[0].radius) == ((0.5, 1), distances[0, -1])
    assert np.array_equal([end for _, end in labelled(ax, "7 nearest").get_segments()], X[indices[0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")


def test_each_region_has_the_colour_of_the_class_predicted_there():
    names = np.array(["c", "a", "b"])[y]
    ax = plot.decision_boundary(X, names, 3, resolution=30, metric="manhattan")
    left, right, bottom, top = ax.images[0].get_extent()
    grid = [[a, b] for b in np.linspace(bottom, top, 30) for a in np.linspace(left, right, 30)]
    predicted = KNNClassifier(3, metric="manhattan").fit(X, names).predict(grid)
    colors = {name: labelled(ax, f"class {name}").get_facecolor()[0, :3] for name in "abc"}
    assert np.allclose(ax.images[0].get_array()[..., :3].reshape(-1, 3), [colors[name] for name in predicted])


def test_wide_rows_are_drawn_in_their_components():
    ax = plot.decision_boundary(*Gaussians(3, 6).sample(50), resolution=10, n_components=2, standardize=True)
    assert ax.get_xlabel() == "principal component 1"


def test_one_class_and_a_constant_column_can_be_drawn():
    ax = plot.decision_boundary([[0, 1], [2, 1]], [4, 4], 1, resolution=10)
    assert ax.get_ylim() == (0.5, 1.5)


def test_the_error_curve_marks_the_choice():
    selection = select_k(X, y)
    ax = plot.error_curve(selection)
    assert np.array_equal(labelled(ax, "held-out").get_xydata().T, [selection.ks, selection.errors])
    assert labelled(ax, "chosen").get_xydata().tolist() == [[selection.k, selection.errors.min()]]


def test_the_region_and_the_measured_error():
    ax = plot.cover_hart(0.2, 2, k=5)
    bayes_errors, highest = labelled(ax, "highest").get_data()
    assert np.array_equal(highest, cover_hart_bounds(bayes_errors, 2, 5)[1])
    assert labelled(ax, "Bayes errors").get_xdata() == pytest.approx([0.2 / 1.21755, 0.2], abs=1e-5)

    estimate = estimate_bayes_error(X, y)
    assert labelled(plot.cover_hart(estimate), "Bayes errors").get_xdata()[0] == estimate.lower_estimate


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.decision_boundary(np.hstack([X, X]), y), ValueError, "2 columns"),
        (lambda: plot.neighbors(X, y, X[:2]), ValueError, "one point"),
        (lambda: plot.neighbors(X, y, [0, 0], 500), ValueError, "500"),
        (lambda: plot.cover_hart(0.1), TypeError, "n_classes"),
        (lambda: plot.cover_hart(15, 2), ValueError, "from 0 to 1"),
        (lambda: plot.cover_hart(estimate_bayes_error(X, y), k=3), ValueError, "k=1"),
    ],
)
def test_bad_input_raises_before_a_figure_is_opened(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()
