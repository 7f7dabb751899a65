"""Compile a user's right-hand side into the form that the recursion calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from stochcal.solver.march import SLOPES


@lru_cache(maxsize=64)
def compile_slopes(rhs: Callable[..., Any], vectorized: bool) -> Any:
    """`slopes(t, x, lagged, parameters, out)`, with realizations along the arrays' last axis."""
    try:
        # Checked indices turn a wrong component or lag into an IndexError, not a wrong solution.
        jitted: Any = rhs if is_jitted(rhs) else njit(error_model="numpy", boundscheck=True)(rhs)
        slopes = jitted if vectorized else _over_realizations(jitted)
        slopes.compile(SLOPES)
    except (NumbaError, UnsupportedBytecodeError, TypeError) as error:
        arguments = "t, x, lagged, parameters" + (", out" if vectorized else "")
        raise TypeError(
            f"Numba cannot compile the right-hand side {getattr(rhs, '__name__', rhs)}. It must be"
            f" a function of ({arguments}) that uses only numbers, NumPy and other Numba functions"
            + ("." if vectorized else ", and returns an array or a tuple of floats.")
        ) from error
    return slopes


def _over_realizations(rhs: Any) -> Any:
    @njit
    def slopes(
        t: float, x: np.ndarray, lagged: np.ndarray, parameters: np.ndarray, out: np.ndarray
    ) -> None:
        # Copies cost less than views, whose references would be counted at every call.
        one, past = np.empty(len(x)), np.empty(lagged.shape[:2])
        for r in range(x.shape[1]):
            for i in range(len(x)):
                one[i] = x[i, r]
                for k in range(len(lagged)):
                    past[k, i] = lagged[k, i, r]
            slope = rhs(t, one, past, parameters)
            if len(slope) != len(x):
                raise ValueError("The right-hand side must return one slope per component.")
            for i in range(len(x)):
                out[i, r] = slope[i]

    return slopes
