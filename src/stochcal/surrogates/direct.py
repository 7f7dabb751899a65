"""The simulator itself, inside the sampler (Higdon et al. 2004).

Each proposal brings a fresh realization, and a chain keeps its realization until a proposal is
accepted. That samples the exact joint posterior of θ and the realization (Andrieu & Roberts 2009).
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from stochcal.core.arrays import Floats
from stochcal.core.errors import StudyError
from stochcal.core.storage import stored
from stochcal.data.alignment import Alignment
from stochcal.data.ensemble import Ensemble
from stochcal.data.transforms import outside_domain, transform_values
from stochcal.likelihood.layout import Layout
from stochcal.likelihood.moments import Components, MixtureComponent, Moments
from stochcal.likelihood.observation import ObservationModel
from stochcal.likelihood.protocol import Likelihood
from stochcal.parameters.arguments import Arguments
from stochcal.problem import Problem
from stochcal.problem.hooks import ClosedForm
from stochcal.simulators.simulation import Run, simulate
from stochcal.study.functions import UserFunction, describe
from stochcal.study.model import Study
from stochcal.surrogates.algebra import Outputs
from stochcal.surrogates.domain import Domain
from stochcal.surrogates.gaussian import GaussianSurrogate
from stochcal.surrogates.gp.nugget import may_hide_noise
from stochcal.surrogates.weighting import fit_weighting

# The χ² that the simulator's noise may add before fresh realizations are hardly ever accepted.
_MOST_NOISE = 2
# The χ² that it may add for one run to stand for the simulator's mean.
_SLIGHT_NOISE = 0.1
_TRIAL_RUNS = 8
# Runs that take longer than this many seconds go to worker processes.
_SLOW_RUN = 2e-3


@stored("direct", "grid settings closed_form cores domain arguments")
class Direct(GaussianSurrogate):
    grid: pd.DataFrame
    settings: pd.DataFrame
    closed_form: ClosedForm | None = None
    cores: int = 1
    domain: Domain | None = None
    arguments: Arguments | None = None

    def likelihood(self, study: Study, model: ObservationModel, cores: int = 1) -> Likelihood:
        """With threads for a closed form; with worker processes for a simulator's own code."""
        if self.closed_form:
            return super().likelihood(study, model, cores)
        return GaussianSurrogate.likelihood(replace(self, cores=cores), study, model)

    def components(self, layout: Layout, study: Study) -> Components:
        if study.closed_form:
            return partial(self._dense, layout, study.closed_form)
        if self.closed_form:
            return self._structured(layout, self.closed_form)
        return partial(self._realizations, layout, study)

    def _structured(self, layout: Layout, closed_form: ClosedForm) -> Components:
        """It is given the fixed numbers as further columns."""
        fixed = self.arguments.fixed if self.arguments else {}
        numbers = {name: value for name, value in fixed.items() if not isinstance(value, str)}
        components = closed_form.components(layout, [*self.settings.columns, *numbers])
        row = np.array([*numbers.values()], float)
        return lambda theta: components(np.hstack([theta, np.tile(row, (len(theta), 1))]))

    def _named(self, theta: Floats) -> pd.DataFrame:
        return pd.DataFrame(theta, columns=self.settings.columns)

    def _on_grid(self, tables: list[pd.DataFrame]) -> Floats:
        return np.array([self._alignment.values(table) for table in tables])

    @cached_property
    def _alignment(self) -> Alignment:
        return Alignment(self.grid, self.grid[self.domain.needed] if self.domain else self.grid)

    def _runs(self, study: Study, theta: Floats) -> list[Run]:
        """One run at each θ, in worker processes if the first few prove slow."""
        make = partial(
            simulate,
            study.simulator,
            seed=study.seed,
            replicates=1,
            store=None,
            arguments=self.arguments or dict,
        )
        settings, start = self._named(theta), time.perf_counter()
        if self.cores == 1 or len(settings) <= _TRIAL_RUNS:
            return make(settings)
        runs = make(settings[:_TRIAL_RUNS])
        slow = time.perf_counter() - start > _TRIAL_RUNS * _SLOW_RUN
        return runs + make(settings[_TRIAL_RUNS:], cores=self.cores if slow else 1)

    def _realizations(
        self, layout: Layout, study: Study, theta: Floats
    ) -> Iterator[MixtureComponent]:
        runs = self._runs(study, theta)
        if lost := next((r.failure for r in runs if r.failure and r.failure.is_lost), None):
            raise StudyError(
                f"a run of the direct sampler could not finish ({lost.message}), which would bias "
                "it: raise `timeout`, or give it more memory"
            )
        finished = {index: run.output for index, run in enumerate(runs) if run.output is not None}
        if finished:
            values, states = self._on_grid(list(finished.values())), self.grid["state"]
            values = np.where(ended := np.isnan(values), 1, values)
            needed, knots = (self.domain.needed, self.domain.knots) if self.domain else (True, None)
            impossible = ((outside_domain(study, states, values) | ended) & needed).any(axis=1)
            mean = layout.interpolation @ transform_values(study, states, values, knots).T
            log_weight = np.where(impossible, -np.inf, 0)
            yield MixtureComponent(np.array(list(finished)), Moments.exact(mean), log_weight)

    def _dense(
        self, layout: Layout, function: UserFunction, theta: Floats
    ) -> Iterator[MixtureComponent]:
        call = function.load()
        try:
            rows = map(self.arguments or dict, self._named(theta).to_dict("records"))
            tables, covariances = zip(*map(call, rows), strict=True)
            numbered = tables[0].assign(value=np.arange(len(tables[0])))
            order = self._on_grid([numbered])[0].astype(int)
            variances, directions = np.linalg.eigh(np.array(covariances)[:, order[:, None], order])
        except Exception as error:
            raise StudyError(
                "`closed_form` must return the table of mean outputs and the covariance of its "
                f"rows: {describe(error, function.input_files())}"
            ) from error
        roots = (directions * np.sqrt(np.maximum(variances, 0))[:, None]).T
        factors = np.array([layout.interpolation @ root for root in roots])
        moments = Moments.exact(layout.interpolation @ self._on_grid(list(tables)).T)
        yield MixtureComponent(np.arange(len(theta)), replace(moments, factors=factors))


def prepare_direct(problem: Problem, ensemble: Ensemble) -> Direct:
    """The runs give the grid, and show whether the simulator is quiet enough for this method."""
    study, screening, ensemble = problem.study, problem.screen(ensemble), problem.prepare(ensemble)
    model, arguments = problem.observation_model(ensemble.grid), problem.space.arguments
    structured = None if study.closed_form else problem.hooks.closed_form(model)
    if study.closed_form or structured:
        if any(study.transform_of(state) != "none" for state in ensemble.grid["state"].unique()):
            raise StudyError(
                "a closed-form likelihood takes no `transform`; for counts, set it to `none`"
            )
        return Direct(ensemble.grid, ensemble.settings, structured, arguments=arguments)
    weighting = fit_weighting(
        ensemble, problem.observation_models(ensemble.grid), Outputs.of(ensemble.grid)
    )
    domain = Domain(screening.needed, screening.knots, problem.space.logged)
    direct = Direct(ensemble.grid, ensemble.settings, domain=domain, arguments=arguments)
    near = np.argsort(weighting.misfit)[:5]
    deviations = (ensemble.values - ensemble.means[ensemble.setting_of_run]) * weighting.weight
    noise = np.median(ensemble.average((deviations**2).sum(axis=1))[near])
    if may_hide_noise(study, ensemble):
        settings = ensemble.settings.iloc[near]
        runs = simulate(
            study.simulator,
            settings,
            seed=study.seed,
            replicates=2,
            store=None,
            arguments=arguments,
        )[1::2]
        again = {i: r.output for i, r in zip(near, runs, strict=True) if r.output is not None}
        if again:
            values = direct._on_grid(list(again.values()))
            values = transform_values(study, ensemble.grid["state"], values, domain.knots)
            changes = (values - ensemble.means[list(again)]) * weighting.weight
            noise = np.median(np.nansum(changes**2, axis=1)) / 2
    if study.observed == "mean" and noise > _SLIGHT_NOISE:
        raise StudyError(
            f"the simulator's own noise adds about {noise:.2g} to χ², so under `method: direct` a "
            "run cannot stand for its mean: use `method: emulator`, or give its `closed_form`"
        )
    if noise > _MOST_NOISE:
        raise StudyError(
            f"the simulator's own noise adds about {noise:.0f} to χ², so `method: direct` would "
            "not mix: use `method: emulator`, or give the simulator's `closed_form`"
        )
    return direct
