"""Calibrate with surmise's PCGPwM and PTLMC: `python run_surmise.py QUESTION.npz REPLY.npz`.

The prior is uniform on the unit cube.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import surmise
from scipy import special, stats

CHAINS, TEMPERATURES, HOTTEST = 16, 16, 30
ROUNDS = (2000, 3000, 12_000)


def cube_prior(dimension: int, rng: np.random.Generator, steps: list[float]) -> type:
    """It notes the time of each step of the chains in `steps`, to tell warm-up from sampling."""

    class Prior:
        @staticmethod
        def rnd(count: int) -> np.ndarray:
            return rng.random((count, dimension))

        @staticmethod
        def lpdf(theta: np.ndarray) -> np.ndarray:
            if len(theta) == CHAINS + TEMPERATURES:
                steps.append(time.process_time())
            inside = ((theta >= 0) & (theta <= 1)).all(axis=1, keepdims=True)
            return np.where(inside, 0.0, -np.inf)

        @staticmethod
        def lpdf_grad(theta: np.ndarray) -> np.ndarray:
            return np.zeros_like(theta)

    return Prior


def weigh(log_density: Callable, draws: np.ndarray, rng: np.random.Generator) -> dict:
    """An importance sample of surmise's own posterior, from a Student-t that starts at its draws.

    It has far less sampling noise than chains of the same cost. It is not timed.
    """
    z, weights = special.ndtri(draws.clip(1e-6, 1 - 1e-6)), np.ones(len(draws))
    for count in ROUNDS:
        centre, spread = np.average(z, 0, weights), np.cov(z.T, aweights=weights)
        proposal = stats.multivariate_t(centre, spread, df=5, seed=rng)
        z = proposal.rvs(count)
        points = special.ndtr(z).clip(1e-12, 1 - 1e-12)
        density = np.concatenate([log_density(p).ravel() for p in np.split(points, count // 500)])
        volume = stats.norm.logpdf(z).sum(axis=1) - proposal.logpdf(z)
        weights = special.softmax(density + volume)
        weights = np.minimum(weights, np.sort(weights)[-50])  # A few must not set the next spread.
    return {"points": points, "log_density": density, "log_volume": volume}


def calibrate(
    settings: np.ndarray,
    outputs: np.ndarray,
    value: np.ndarray,
    sd: np.ndarray,
    length: np.ndarray,
    seed: np.ndarray,
) -> dict:
    rng, kept, dimension = np.random.default_rng(int(seed)), int(length), settings.shape[1]
    surmise.set_RNG(rng)
    varying = np.ptp(outputs, axis=0) > 0  # surmise cannot standardize a constant output.
    points = np.flatnonzero(varying)[:, None].astype(float)
    steps: list[float] = []
    start = time.process_time()
    emulator = surmise.emulator(points, settings, outputs[:, varying].T, method="PCGPwM")
    fitted = time.process_time()
    calibrator = surmise.calibrator(
        x=points,
        y=value[varying],
        yvar=sd[varying] ** 2,
        thetaprior=cube_prior(dimension, rng, steps),
        emu=emulator,
        method="directbayeswoodbury",
        args={
            "sampler": "PTLMC",
            "theta0": None,
            "nChains": CHAINS,
            "samplesPerChain": kept,
            "nSamples": CHAINS * kept,
            "nTemperatures": TEMPERATURES,
            "maxTemperature": HOTTEST,
            "verbose": False,
        },
    )
    end, warm = time.process_time(), steps[-kept]
    draws = calibrator.info["thetarnd"]
    return {
        **weigh(calibrator.theta.lpdf, draws, rng),
        "draws": draws.reshape(CHAINS, kept, dimension),
        "fit": fitted - start,
        "warm_up": warm - fitted,
        "sampling": end - warm,
    }


if __name__ == "__main__":
    np.savez(sys.argv[2], **calibrate(**np.load(sys.argv[1])))
