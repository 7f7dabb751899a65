"""The one way in which the library's own loops are compiled."""

import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from inspect import ismodule
from pathlib import Path
from typing import Any

from numba import njit


def compiled[F: Callable](function: F, *constants: object, flags: tuple[str, ...] = ()) -> F:
    """`flags` let LLVM round differently. `constants` are those that a closure has captured.

    Numba's cache notices edits to the function's own file alone, and two processes can mix up the
    entries under one name. So the name holds a checksum of all else that is built in.
    """
    sources = _checksum(__name__), _checksum(function.__module__)
    checksum = zlib.crc32(repr((constants, sources)).encode())
    function.__qualname__ += f"_{checksum:x}"
    fastmath = {"contract", "arcp", *flags}
    options: Any = {"cache": True, "fastmath": fastmath, "error_model": "numpy", "nogil": True}
    return njit(**options)(function)


summing = partial(compiled, flags=("reassoc",))
"""For loops that add up along their innermost index, which takes vector instructions only so."""


@cache
def _checksum(name: str) -> int:
    """Of a module's source, and of the library's modules whose compiled code it may call."""
    module = sys.modules[name]
    used = {
        value.__name__ if ismodule(value) else value.__module__
        for value in vars(module).values()
        if ismodule(value) or type(value).__module__.startswith("numba")
    }
    others = sorted(own for own in used - {name} if own.startswith("stochcal."))
    return zlib.crc32(
        Path(str(module.__file__)).read_bytes() + repr([*map(_checksum, others)]).encode()
    )


@compiled
def load_compiler() -> None:
    """The first compiled call of a process takes half a second, whatever it does."""
