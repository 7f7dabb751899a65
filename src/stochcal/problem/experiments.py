"""Several experiments in one study. A run is one experiment, so it has a space of its own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stochcal.core.arrays import Flags, Floats, Integers
from stochcal.core.errors import StudyError
from stochcal.core.storage import stored
from stochcal.data.tables.cells import as_text, is_text, refuse
from stochcal.data.tables.dates import is_date
from stochcal.data.tables.keys import canonical_grid
from stochcal.data.tables.names import EXPERIMENT, UNNAMED, require_column
from stochcal.data.tables.numbers import is_number
from stochcal.data.tables.read import read_rows
from stochcal.data.tables.wide import holds_numbers
from stochcal.parameters.arguments import Arguments
from stochcal.parameters.blocks import Block, Levels, indexed
from stochcal.parameters.grouping import blocks_of
from stochcal.parameters.space import Space
from stochcal.problem.settings import as_columns
from stochcal.study.functions import UserFunction
from stochcal.study.model import RESERVED_NAMES, Study
from stochcal.study.parameters import Categorical, PerExperiment
from stochcal.study.priors import Integer, Uniform

# Positive inputs that span more than this factor are emulated on the log scale.
_WIDE = 10


@stored("experiments", "names columns inputs")
class Experiments:
    names: list[str]
    columns: Integers
    """Experiments × a run's columns: each one's place in θ, or −1 for a known input."""
    inputs: Floats
    """Of the same shape."""

    def settings(self, theta: Floats) -> Floats:
        """Experiments × batch × a run's columns."""
        return np.where(self.columns < 0, self.inputs, theta[:, self.columns]).swapaxes(0, 1)

    def grid(self, of_one: pd.DataFrame) -> pd.DataFrame:
        """A run's grid for each experiment, which is a label."""
        names = pd.DataFrame({EXPERIMENT: self.names})
        return canonical_grid(of_one.merge(names, how="cross"))[0]


class Spaces(NamedTuple):
    study: Space
    run: Space
    experiments: Experiments | None


def read_inputs(study: Study) -> pd.DataFrame:
    """The known inputs, indexed by the experiment."""
    assert study.experiments
    rows, source = read_rows(study.experiments, ()), study.experiments.name
    names = as_text(rows.pop(require_column(EXPERIMENT, rows, source)))
    for faulty, cause in ((names == "", "is not a name"), (names.duplicated(), "is listed twice")):
        if faulty.any():
            refuse(names, faulty.argmax(), source, cause)
    rows = rows[[name for name in rows if UNNAMED not in name]]
    for name, column in rows.items():
        if name in study.parameters or name in RESERVED_NAMES:
            raise StudyError(
                f"{source}: the name {name!r} is taken; rename or `ignore` that column"
            )
        is_float = column.dtype.kind == "f"
        rows[name] = column if is_float else as_text(column).str.removesuffix(" 00:00:00")
        if (faulty := ~np.isfinite(column) if is_float else rows[name] == "").any():
            refuse(column, faulty.argmax(), source, "is no input; each experiment needs them all")
        # Or one mistyped dose would turn them all into text.
        is_word = [not (is_number(cell) or is_date(cell)) for cell in map(str, rows[name])]
        if is_text(column) and holds_numbers(column) and any(is_word):
            refuse(column, is_word.index(True), source, "is not a number, as most there are")
    return rows.set_axis(pd.Index(names))


def of_one_run(parameters: Mapping[str, Any], inputs: pd.DataFrame | None) -> dict[str, Any]:
    """What the simulator is given, each as a fixed value or a prior of its kind."""
    own = {name: p.family if isinstance(p, PerExperiment) else p for name, p in parameters.items()}
    return own | ({} if inputs is None else {str(n): _as_prior(c) for n, c in inputs.items()})


def _as_prior(column: pd.Series) -> Any:
    if column.dtype.kind != "f":
        choices = tuple(sorted(column.unique()))
        return Categorical.model_construct(choices=choices) if len(choices) > 1 else choices[0]
    is_whole = bool((column % 1 == 0).all())
    low, high = map(int if is_whole else float, (column.min(), column.max()))
    kind = Integer if is_whole else Uniform
    return low if low == high else kind(low=low, high=high, log=0 < _WIDE * low < high)  # type: ignore[arg-type]


def spaces(
    parameters: Mapping[str, Any],
    inputs: pd.DataFrame | None,
    earlier: Mapping[str, Any],
    constraint: UserFunction | None = None,
    domain: Callable[[Mapping[str, Floats]], Flags | bool] | None = None,
) -> Spaces:
    names = [] if inputs is None else list(inputs.index)
    if not (blocks := blocks_of(parameters, names, earlier)):
        raise StudyError("`parameters` are all fixed, so there is nothing to calibrate")
    if inputs is None:
        return Spaces(space := Space(parameters, constraint, domain, blocks), space, None)

    priors, of_run = of_one_run(parameters, inputs), []
    own = {indexed(n, names[0]): n for n, p in parameters.items() if isinstance(p, PerExperiment)}
    for block in blocks:
        members = {own[first]: block.marginals[first] for first in own.keys() & block.marginals}
        of_run.append(Block(members) if members else block)
    known = {name: priors[name] for name in inputs}
    levels = as_columns(inputs, Arguments.of(known), "the experiments")
    if marginals := {k: v for block in blocks_of(known) for k, v in block.marginals.items()}:
        of_run.append(Levels(marginals, np.unique(levels[list(marginals)].to_numpy(float), axis=0)))
    run = Space(priors, constraint, domain, of_run)

    def allows(columns: Mapping[str, Floats]) -> Flags:
        settings = experiments.settings(np.column_stack([columns[name] for name in space.names]))
        return np.all([*map(run.allows, settings)], axis=0)

    space = Space(parameters, None, allows, blocks)
    wanted = [[indexed(n, each) if n in own.values() else n for n in run.names] for each in names]
    places = np.array([*map(pd.Index(space.names).get_indexer, wanted)])
    experiments = Experiments(
        names, places, levels.reindex(columns=run.names).fillna(0).to_numpy(float)
    )
    return Spaces(space, run, experiments)
