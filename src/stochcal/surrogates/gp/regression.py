"""Many columns as functions of the parameters, each group of them a Gaussian process."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.storage import stored
from stochcal.surrogates.gp.process import Covariances, GaussianProcess, fit_process, learnt_rows
from stochcal.surrogates.gp.subset import SubsetApproximation, fit_subset

# Leading columns matter most and get a process each; later ones share, which also steadies them.
_GROUP_ENDS = (1, 2, 4, 6, 10, 20)
_FARTHEST = 12
# In nats.
_DECISIVE = 2


@stored("scaling", "centre sd")
class Scaling:
    centre: Floats
    sd: Floats

    @classmethod
    def of(cls, columns: Floats) -> Scaling:
        sd = columns.std(axis=0)
        return cls(columns.mean(axis=0), np.where(np.ptp(columns, axis=0) > 0, sd, np.inf))

    def __call__(self, columns: Floats) -> Floats:
        """To zero mean and unit variance; a constant column becomes zero."""
        return (columns - self.centre) / self.sd


@stored("regression", "inputs centre sd processes inflation subsets")
class Regression:
    inputs: Scaling
    centre: Floats
    sd: Floats
    processes: tuple[GaussianProcess, ...]
    inflation: Floats
    """Each column's variance relative to its group's, as cross-validation finds it."""
    subsets: tuple[SubsetApproximation | None, ...] = ()
    """Where a process has one, `predict` takes the variance from it."""

    def with_subsets(self) -> Regression:
        return replace(self, subsets=tuple(map(fit_subset, self.processes)))

    def given_only(self, rows: Flags) -> Regression:
        """With the same hyperparameters, and no knowledge of the other settings."""
        processes = (
            replace(p, inputs=p.inputs[rows], targets=p.targets[rows], noise=p.noise[rows])
            for p in self.processes
        )
        return replace(self, processes=tuple(processes), subsets=())

    def _standard(self, inputs: Floats) -> Floats:
        return np.clip(self.inputs(inputs), -_FARTHEST, _FARTHEST)

    def mean(self, inputs: Floats, groups: int | None = None) -> Floats:
        """The predictive mean of every column, or of those in the first few groups."""
        standard = self._standard(inputs)
        mean = np.hstack([process.mean(standard) for process in self.processes[:groups]])
        return self.centre[: mean.shape[1]] + mean * self.sd[: mean.shape[1]]

    def predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """The mean and variance, batch × columns."""
        standard = self._standard(inputs)
        mean, variance = _side_by_side(
            [
                (process.mean(standard), approximation.variance(standard))
                if approximation
                else process.predict(standard)
                for process, approximation in zip_longest(self.processes, self.subsets)
            ]
        )
        return self.centre + mean * self.sd, variance * (self.inflation * self.sd**2)

    @property
    def nuggets(self) -> Floats:
        """The part of each column's variance that is independent from one input to the next."""
        own = [(p.targets, np.array([p.hyperparameters.nugget])) for p in self.processes]
        return _side_by_side(own)[1][0] * self.inflation * self.sd**2

    def predict_sets(self, sets: Floats) -> tuple[Floats, Floats, Covariances]:
        """`GaussianProcess.predict_sets` for the first column, in that column's units."""
        mean, variance, covariances = self.processes[0].predict_sets(self._standard(sets))
        scale = self.inflation[0] * self.sd[0] ** 2
        return (
            self.centre[0] + mean * self.sd[0],
            variance * scale,
            lambda batch, given: covariances(batch, given) * scale,
        )

    def smoother(self, inputs: Floats) -> Floats:
        """The weight of each setting in the first column's mean at each input."""
        return self.processes[0].smoother(self._standard(inputs))

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """The leave-one-out errors and their variances, settings × columns."""
        error, variance = _side_by_side([process.leave_one_out() for process in self.processes])
        return error * self.sd, variance * (self.inflation * self.sd**2)

    def leave_out(self, rows: Integers) -> tuple[Floats, Floats]:
        """The same for some rows that are all left out together."""
        error, variance = _side_by_side([process.leave_out(rows) for process in self.processes])
        return error * self.sd, variance * (self.inflation * self.sd**2)

    def held_out(self) -> Floats:
        """Each setting's targets, as predicted from the other settings."""
        targets = np.hstack([process.targets for process in self.processes])
        return self.centre + targets * self.sd - self.leave_one_out()[0]


def _side_by_side(groups: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    columns, variances = zip(*groups, strict=True)
    widths = [group.shape[1] for group in columns]
    return np.hstack(columns), np.repeat(variances, widths, axis=0).T


def _inert_inputs(processes: tuple[GaussianProcess, ...], sceptical: bool) -> Flags:
    """Those without which the targets are clearly likelier or, if `sceptical`, not clearly less so.

    Noise lends every input a slight effect, from which precise data would seem to learn it.
    """
    rows, each = learnt_rows(len(processes[0].inputs)), np.eye(processes[0].inputs.shape[1])

    def evidence(kept: Floats) -> float:
        return sum(
            GaussianProcess(
                p.hyperparameters, p.inputs[rows] * kept, p.targets[rows], p.noise[rows]
            ).log_evidence()
            for p in processes
        )

    least = evidence(each.sum(axis=0)) + (-2 * _DECISIVE if sceptical else _DECISIVE)
    inert = np.array([evidence(1 - one) > least for one in each])
    # Either of two inputs that rise together may be spared, but not both.
    return inert & (inert.sum() < 2 or evidence(1.0 * ~inert) > least)


def fit_regression(
    inputs: Floats,
    targets: Floats,
    noise: Floats | None = None,
    *,
    centred: bool = True,
    noisy: bool = False,
    sceptical: bool = False,
) -> Regression:
    """`noise` is the known variance of each target. Uncentred, the processes have zero mean."""
    scaling, outputs, count = Scaling.of(inputs), Scaling.of(targets), targets.shape[1]
    if not centred:
        outputs = Scaling(np.zeros(count), np.sqrt((targets**2).mean(axis=0)) + 1e-300)
    relative_noise = np.zeros_like(targets) if noise is None else noise / outputs.sd**2
    ends = range(1, count) if count <= len(_GROUP_ENDS) else [e for e in _GROUP_ENDS if e < count]
    processes = tuple(
        fit_process(
            scaling(inputs), outputs(targets)[:, group], relative_noise[:, group].mean(1), noisy
        )
        for group in np.split(np.arange(count), list(ends))
    )
    if noise is not None and (inert := _inert_inputs(processes, sceptical)).any():
        scaling = replace(scaling, sd=np.where(inert, np.inf, scaling.sd))
        processes = tuple(replace(process, inputs=scaling(inputs)) for process in processes)
    error, variance = _side_by_side([process.leave_one_out() for process in processes])
    inflation = ((error**2 / variance).sum(axis=0) + 10) / (len(inputs) + 10)
    sd = np.where(np.isfinite(outputs.sd), outputs.sd, 0)
    return Regression(scaling, outputs.centre, sd, processes, inflation)
