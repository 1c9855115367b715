"""The progress bar of long calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: int, unit: str) -> Iterator[Callable[[float], object]]:
    """Show a tqdm bar of `total` units, and yield a function that takes the share done."""
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: run `pip install tqdm`") from error
    with tqdm(total=total, unit=unit) as bar:
        yield lambda share: bar.update(round(share * total) - bar.n)
        bar.update(total - bar.n)
