"""The river's mean and covariance in closed form, for `method: direct`.

They are exact for the lecture's model, and for the Markov model away from the floor. At the floor
they are the output's exact mean and sd, with its unfloored correlation. Unless the noise has a
seasonal size, the likelihood then comes from the moments beneath the floor.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stochcal.builtin.river.model import RiverModel, is_stable
from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.likelihood.autoregression import SecondOrder, autoregression
from stochcal.likelihood.cycle import Cycle
from stochcal.likelihood.layout import Layout, Line
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.terms import Term


@stored("river_moments", "river cycle")
class RiverMoments:
    river: RiverModel
    cycle: Cycle | None
    """A seasonal size gives the Markov noise its course through the year, in the floor's stead.

    On a real river, a variance that θ controls rewards a θ that freezes the model early.
    """

    def components(self, layout: Layout, names: list[str]) -> Components:
        river, ((state, geometry),) = self.river, layout.states.items()
        days = Line(river.day[layout.nearest].astype(float), geometry.along_grid.series)
        seasonal = self.cycle is not None and self.cycle.sizes is not None
        size = self.cycle.size(days.position) if self.cycle else np.ones((1, 1))

        def moments(mean: Floats, noise: Term) -> Moments:
            return replace(Moments.exact(layout.interpolation @ mean), noise={state: [noise]})

        def components(theta: Floats) -> Iterator[MixtureComponent]:
            rows = np.arange(len(theta))
            if river.markov:
                rows = rows[is_stable(dict(zip(names, theta.T, strict=True)))]
            if not len(rows):
                return
            parameters = dict(zip(names, theta[rows].T, strict=True))
            mean, sd = river.unfloored_mean(parameters), river.noise_sd(parameters)
            if not river.markov:
                noise = autoregression(sd[None], geometry, np.array([1e-9]))
                yield MixtureComponent(rows, moments(mean, noise))
                return
            noise = SecondOrder.of(size * sd, days, parameters["A1"], parameters["A2"])
            unfloored = None
            if river.floored:
                from stochcal.builtin.river.loops import floor_moments

                unfloored = None if seasonal else moments(mean, noise)
                floored = floor_moments(mean, sd, not seasonal)
                noise = noise if seasonal else replace(noise, amplitude=floored[layout.nearest])
            yield MixtureComponent(rows, replace(moments(mean, noise), unfloored=unfloored))

        return components
