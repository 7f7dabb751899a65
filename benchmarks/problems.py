"""Test problems whose likelihood is known exactly. All data but JAK-STAT's are synthetic."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg

from benchmarks import tracer
from stochcal.builtin.jakstat import exact as jakstat_exact

ROOT = Path(__file__).parents[1]


@dataclass(frozen=True)
class Problem:
    """A simulator mean(θ) + noise_sd(θ) × AR(1), observed at every output."""

    parameters: dict[str, dict]
    observations: pd.DataFrame
    mean: Callable[[np.ndarray], np.ndarray]
    noise_sd: Callable[[np.ndarray], np.ndarray] | None = None
    lag_one: float = 0.0

    @property
    def correlation(self) -> np.ndarray:
        return linalg.toeplitz(self.lag_one ** np.arange(len(self.observations)))

    def realization(self, theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.noise_sd is None:
            return self.mean(theta)
        noise = np.linalg.cholesky(self.correlation) @ rng.standard_normal(len(self.observations))
        return self.mean(theta) + self.noise_sd(theta) * noise

    def simulate(self, parameters: dict[str, float], rng: np.random.Generator) -> pd.DataFrame:
        theta = np.array([parameters[name] for name in self.parameters])
        columns = {name: self.observations[name] for name in ("state", "time")}
        return pd.DataFrame({**columns, "value": self.realization(theta, rng)})

    def observed_at(self, theta: np.ndarray, rng: np.random.Generator) -> Problem:
        """The same problem with synthetic data from this truth."""
        value = rng.normal(self.realization(np.asarray(theta, float), rng), self.observations["sd"])
        return replace(self, observations=self.observations.assign(value=value))

    def log_likelihood(self, thetas: np.ndarray) -> np.ndarray:
        value, sd = self.observations[["value", "sd"]].to_numpy().T
        residuals = value - np.array([self.mean(theta) for theta in thetas])
        if self.noise_sd is None:
            return np.nan_to_num(-0.5 * ((residuals / sd) ** 2).sum(axis=1), nan=-np.inf)
        scales = np.array([self.noise_sd(theta) for theta in thetas])
        covariance = scales[:, :, None] * self.correlation * scales[:, None, :] + np.diag(sd**2)
        solved = np.linalg.solve(covariance, residuals[..., None])[..., 0]
        return -0.5 * ((residuals * solved).sum(axis=1) + np.linalg.slogdet(covariance)[1])

    def study(self, **settings: object) -> dict:
        """The keys of a study of this problem."""
        return {
            "parameters": self.parameters,
            "simulator": {"python": self.simulate},
            "observations": self.observations,
            "discrepancy": "none",
            **settings,
        }


def ranges(prior: str = "uniform", **bounds: tuple[float, float]) -> dict[str, dict]:
    return {
        name: {"prior": prior, "low": low, "high": high} for name, (low, high) in bounds.items()
    }


def points(times: np.ndarray, sd: float, states: tuple[str, ...] = ("y",)) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([states, times], names=["state", "time"])
    return index.to_frame(index=False).assign(sd=sd)


def benchmark() -> Problem:
    """JAK-STAT with an accurate solver, fixed κ and log-uniform priors."""
    observations = pd.read_csv(ROOT / "resources" / "jakstat.csv")
    kappa = observations["state"].map({"y1": 0.0066, "y2": 0.0049}).fillna(1).to_numpy()
    parameters = ranges(
        "loguniform",
        k1=(0.5, 5),
        k2=(0.05, 10),
        k3=(0.03, 0.3),
        k4=(0.05, 0.4),
        tau=(0.5, 7),
        x1_0=(120, 280),
    )
    return Problem(parameters, observations, lambda theta: kappa * jakstat_exact.outputs(theta))


def bimodal() -> Problem:
    """The sign of `drive` shows only in a weak term, so two modes have unequal weights."""
    time = np.linspace(0, 6, 25)

    def mean(theta: np.ndarray) -> np.ndarray:
        drive, decay, swing = theta
        return (
            drive**2 * np.exp(-decay * time) + swing * np.sin(time + decay) + 0.003 * drive * time
        )

    problem = Problem(
        ranges(drive=(-2, 2), decay=(0.1, 1.5), swing=(0, 1)), points(time, 0.08), mean
    )
    return problem.observed_at([1.2, 0.5, 0.4], np.random.default_rng(1))


def spectrum() -> Problem:
    """Four overlapping lines, each with a height, an offset and a width: 12 parameters."""
    time = np.linspace(0, 10, 60)

    def mean(theta: np.ndarray) -> np.ndarray:
        height, offset, width = theta.reshape(4, 3).T
        return np.exp(-0.5 * ((time[:, None] - [2, 4, 6, 8] - offset) / width) ** 2) @ height

    line = {"height": (0.5, 2), "offset": (-0.4, 0.4), "width": (0.4, 0.9)}
    bounds = {f"{name}{index}": ends for index in range(4) for name, ends in line.items()}
    truth = [1.5, 0.1, 0.6, 0.8, -0.2, 0.5, 1.2, 0.25, 0.7, 1.7, -0.1, 0.55]
    problem = Problem(ranges(**bounds), points(time, 0.08), mean)
    return problem.observed_at(truth, np.random.default_rng(2))


def noisy() -> Problem:
    """Logistic growth. Its noise is autocorrelated, depends on θ and is five times the error."""
    time = np.linspace(0, 12, 40)

    def mean(theta: np.ndarray) -> np.ndarray:
        rate, capacity, _ = theta
        return capacity / (1 + 19 * np.exp(-rate * time))

    def noise_sd(theta: np.ndarray) -> np.ndarray:
        return theta[2] * np.sqrt(0.4 + mean(theta) / 10)

    parameters = ranges(rate=(0.3, 1.5), capacity=(5, 15), volatility=(0.2, 0.8))
    problem = Problem(parameters, points(time, 0.1), mean, noise_sd, lag_one=0.8)
    return problem.observed_at([0.8, 11, 0.5], np.random.default_rng(3))


def pulse() -> Problem:
    """A tracer passing two stations. The peak moves with θ, and the data are precise."""
    parameters = ranges(mass=(2, 10), velocity=(0.5, 2), dispersion=(0.03, 0.3), decay=(0, 0.2))
    problem = Problem(
        parameters, points(tracer.TIMES, 0.06, ("upper", "lower")), tracer.concentrations
    )
    return problem.observed_at([6, 1.1, 0.1, 0.07], np.random.default_rng(4))


def epidemic() -> Problem:
    """The ill of an SEIR epidemic, in daily steps, seen every third day."""
    days = np.arange(0, 90, 3)

    def mean(theta: np.ndarray) -> np.ndarray:
        contact, onset, recovery, seeds = theta
        susceptible, exposed, ill, found = 1 - seeds, seeds, 0.0, []
        for _ in range(days[-1] + 1):
            found.append(ill)
            new, onsets = -susceptible * np.expm1(-contact * ill), onset * exposed
            susceptible, exposed = susceptible - new, exposed + new - onsets
            ill += onsets - recovery * ill
        return 1000 * np.array(found)[days]

    parameters = ranges(contact=(0.3, 1), onset=(0.15, 0.5), recovery=(0.1, 0.3))
    parameters |= ranges("loguniform", seeds=(1e-4, 1e-2))
    problem = Problem(parameters, points(days, 5), mean)
    return problem.observed_at([0.55, 0.3, 0.17, 1e-3], np.random.default_rng(5))
