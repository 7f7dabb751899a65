"""The `pulse` problem's simulator. It needs only NumPy, so that peers can call it too."""

import numpy as np

TIMES = np.linspace(0.25, 15, 60)


def concentrations(theta: np.ndarray) -> np.ndarray:
    mass, velocity, dispersion, decay = theta
    spread = 4 * dispersion * TIMES
    offset = np.array([[3.0], [7.0]]) - velocity * TIMES
    return (mass * np.exp(-(offset**2) / spread - decay * TIMES) / np.sqrt(spread)).ravel()
