"""Runs the code on these pages and compares the output they show. As a script, redraws their pictures."""

import contextlib
import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ["guide.md", "bayes-error.md", "datasets-and-plots.md", "search.md"]


def blocks(text, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def run(text):
    """What the page's code prints, and its figures by the paths that the page shows them from."""
    plt.switch_backend("agg")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(blocks(text, "python"), {})
    figures = [plt.figure(number) for number in plt.get_fignums()]
    plt.close("all")
    return output.getvalue(), dict(zip(re.findall(r"!\[.*\]\((.*)\)", text), figures, strict=True))


def without_times(output):
    return re.sub(r"[\d.]+ ms", "", output)


@pytest.mark.parametrize("page", PAGES)
def test_the_page_shows_what_its_code_gives(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    output, figures = run(text)
    assert without_times(output) == without_times(blocks(text, "text"))
    assert all((DOCS / path).is_file() for path in figures)


def test_the_readme_example_runs(capsys):
    exec(blocks((DOCS.parent / "README.md").read_text(encoding="utf-8"), "python"), {})
    assert 0.7 < float(capsys.readouterr().out) < 0.95  # the Bayes classifier scores 0.84


if __name__ == "__main__":
    from PIL import Image

    for page in PAGES:
        output, figures = run((DOCS / page).read_text(encoding="utf-8"))
        print(output)
        for path, figure in figures.items():
            figure.savefig(DOCS / path, dpi=90, bbox_inches="tight")
            Image.open(DOCS / path).convert("RGB").quantize(256, method=2).save(DOCS / path, optimize=True)
