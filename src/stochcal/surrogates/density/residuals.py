"""A network's mixture for each whitened residual, whose shape and weights depend on θ."""

import numpy as np

from stochcal.core.arrays import Floats
from stochcal.core.storage import stored
from stochcal.surrogates.density.history import Steps
from stochcal.surrogates.density.network import Cases, Network, Trainer
from stochcal.surrogates.density.regression import LocalRegression, Neighbourhood


@stored("residual_network", "regression steps network")
class ResidualNetwork:
    regression: LocalRegression
    steps: Steps
    network: Network

    def log_probability(self, inputs: Floats, values: Floats) -> Floats:
        cases = _cases(self.regression, self.steps, inputs, values)
        return self.network.log_probabilities(cases).sum(axis=2) + self.regression.mean.discount(
            inputs
        )

    def normal_scores(self, inputs: Floats, data: Floats) -> Floats:
        cases = _cases(self.regression, self.steps, inputs[None], data[None])
        return self.network.normal_scores(cases)[0][:, np.argsort(self.steps.order)]


def _cases(regression: LocalRegression, steps: Steps, inputs: Floats, values: Floats) -> Cases:
    """Each residual has the past of the residuals, its own mean and its place for features."""
    shape = (*inputs.shape[:2], values.shape[1])
    low, high = (end.reshape(shape) for end in regression.whitened(inputs, values))
    mean = regression.mean.predict(inputs.reshape(-1, inputs.shape[2]))[0]
    mean = np.tile(mean, len(regression.blocks))[..., None]
    past = steps.past(np.arcsinh((low + high) / 2).reshape(-1, shape[2]))
    varying = np.concatenate([past, mean], axis=2, dtype=np.float32).reshape(*shape, -1)
    places = steps.places()
    return Cases(varying, np.broadcast_to(places, (len(values), *places.shape)), inputs, low, high)


def fit_residual_network(
    near: Neighbourhood, steps: int, fold: int, rng: np.random.Generator
) -> ResidualNetwork:
    examples, regression = near.examples, near.fit(fold)
    weight = examples.nearness(near.share)
    kept = weight > 1e-3
    cases = _cases(regression, examples.steps, examples.inputs[kept, None], examples.values[kept])
    trainer = Trainer(cases, weight[kept], examples.runs * float(weight.mean()))
    network = trainer.fit(examples.fold[kept] == fold, steps, rng)
    return ResidualNetwork(regression, examples.steps, network)
