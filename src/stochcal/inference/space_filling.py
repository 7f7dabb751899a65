"""Settings that cover the priors evenly."""

import numpy as np
from scipy.spatial.distance import cdist

from stochcal.core.arrays import Floats
from stochcal.parameters.space import Space, design_scale
from stochcal.surrogates.gp.regression import Scaling


def fill_space(space: Space, count: int, earlier: Floats, rng: np.random.Generator) -> Floats:
    """An optimised Latin hypercube, with any point that cannot be used put where there is room."""
    chosen = earlier
    if not len(earlier):
        from scipy.stats import qmc

        optimisation = "random-cd" if count <= 300 and len(space.names) > 1 else None
        hypercube = qmc.LatinHypercube(len(space.names), optimization=optimisation, rng=rng)
        theta = space.from_cube(hypercube.random(count))
        chosen = theta[space.allows(theta)]
    if missing := len(earlier) + count - len(chosen):
        candidates = space.draw(max(2000, 4 * missing), rng)
        unit = Scaling.of(design_scale(candidates, space.logged))
        places, taken = (unit(design_scale(theta, space.logged)) for theta in (candidates, chosen))
        room = cdist(places, taken).min(axis=1, initial=np.inf)
        for _ in range(missing):
            best = room.argmax()
            chosen = np.vstack([chosen, candidates[best]])
            room = np.minimum(room, np.linalg.norm(places - places[best], axis=1))
    return chosen[len(earlier) :]
