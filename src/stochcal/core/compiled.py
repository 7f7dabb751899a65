"""The one way in which the library's own loops are compiled."""

from numba import njit

compiled = njit(cache=True, fastmath={"contract", "arcp"}, error_model="numpy", nogil=True)
summing = njit(
    cache=True, fastmath={"contract", "arcp", "reassoc"}, error_model="numpy", nogil=True
)
"""For loops that add up along their innermost index, which takes vector instructions only so."""


@compiled
def load_compiler() -> None:
    """The first compiled call of a process takes half a second, whatever it does."""
