"""The version of the pickled state of indexes and estimators."""

from collections.abc import Mapping
from typing import Any

FORMAT = 1


def check_format(state: Mapping[str, Any]) -> None:
    """Refuse a state that a later release wrote: its keys may have changed their meaning."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"this pickle has format {state['format']}, but this fastknn reads formats up to {FORMAT}: "
            "upgrade fastknn to load it"
        )
