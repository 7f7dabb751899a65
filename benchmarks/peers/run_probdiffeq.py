"""Draw Lotka-Volterra paths with probdiffeq: `python run_probdiffeq.py QUESTION.npz REPLY.npz`.

Its steps are adaptive, with a fixed-point smoother at the output times and a dynamic output scale.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from probdiffeq import ivpsolve, probdiffeq

jax.config.update("jax_enable_x64", True)


def draw(
    order: int,
    count: int,
    rates: jax.Array,
    initial: jax.Array,
    times: jax.Array,
    tolerance: float,
    key: jax.Array,
) -> jax.Array:
    """Joint draws, with the axes (path, time, component)."""

    @probdiffeq.ode
    def slopes(x: jax.Array, /, *, t: float) -> jax.Array:
        prey, predators = x
        return x * jnp.array([rates[0] - rates[1] * predators, rates[3] * prey - rates[2]])

    model = probdiffeq.state_space_model_isotropic()
    derivatives, _ = probdiffeq.jetexpand_ode_unroll(num=order)(slopes, (initial,), t=times[0])
    constraint = model.constraint_ode_ts0(slopes)
    solver = probdiffeq.solver_dynamic(
        strategy=probdiffeq.strategy_smoother_fixedpoint(), constraint=constraint
    )
    solve = ivpsolve.solve_adaptive_save_at(
        solver=solver, error=probdiffeq.error_residual_std(constraint=constraint)
    )
    prior = model.prior_wiener_integrated(derivatives)
    solution = solve(prior, save_at=times, atol=tolerance, rtol=tolerance)
    return solution.solution_full.sample(key, shape=(count,))[0]


def timed(work: Callable[[], jax.Array], tries: int) -> tuple[float, np.ndarray]:
    """The least CPU time, which leaves out the try that compiles."""
    seconds = []
    for _ in range(tries):
        start = time.process_time()
        paths = work().block_until_ready()
        seconds.append(time.process_time() - start)
    return min(seconds), np.asarray(paths)


def sweep(
    order: np.ndarray,
    count: np.ndarray,
    tries: np.ndarray,
    tolerances: np.ndarray,
    **equation: np.ndarray,
) -> dict:
    given = {name: jnp.asarray(value) for name, value in equation.items()}
    compiled = partial(jax.jit(partial(draw, int(order), int(count))), key=jax.random.key(0))
    found = [timed(partial(compiled, tolerance=t, **given), int(tries)) for t in tolerances]
    return dict(zip(("seconds", "paths"), zip(*found, strict=True), strict=True))


if __name__ == "__main__":
    np.savez(sys.argv[2], **sweep(**np.load(sys.argv[1])))
