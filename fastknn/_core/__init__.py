"""The compiled core."""

from fastknn import _process  # noqa: F401  (it must see the process before OpenMP is loaded)
