"""The stages that need more than one call of the library.

A stage reruns when its function here changes, or a module that the function itself imports.
Importing there also spares each job the other stages' start-up time.
"""

import json
import shutil

import pandas as pd

from stochcal.core.errors import StudyError
from stochcal.pipeline.results import Results


def verify(results: Results, label: str) -> None:
    from stochcal.pipeline.stores import catalogue_of
    from stochcal.simulators.repeat import verified_store

    catalogue = catalogue_of(results.problem.study, results.folder)
    assert catalogue
    results.write(f"waves/verified.{label}.txt", f"{verified_store(catalogue, label).name}\n")


def design(results: Results, wave: int) -> None:
    from stochcal.problem.suitability import check_inputs

    if wave == 0:
        check_inputs(results.problem)
    campaign = results.campaign
    table = campaign.wave(wave).settings if wave else campaign.first_settings
    is_by_run = wave and results.problem.study.budget.counts_runs
    table = campaign.wave(wave).by_run() if is_by_run else table
    results.write(f"waves/{wave}/design.csv", campaign.problem.space.arguments.table(table))


def probe(results: Results) -> None:
    campaign = results.campaign
    campaign.first_runs(2)  # The second shows a grid that depends on θ.
    found = {"replicates": campaign.replicates, "seconds": campaign.simulation.seconds_a_run()}
    experiments = results.problem.experiments
    found["experiments"] = len(experiments.names) if experiments else 1
    results.write("waves/probe.json", json.dumps(found))


def simulate(results: Results, wave: int, batch: int = 0, batches: int = 1) -> None:
    runs = results.campaign.runs(wave, batch, batches)
    given = results.problem.spaces.run.arguments
    rows = [
        [*given(r.parameters).values(), r.seed, r.failure.message if r.failure else ""]
        for r in runs
    ]
    table = pd.DataFrame(
        rows, columns=[*(given(runs[0].parameters) if runs else given.names), "seed", "(failure)"]
    )
    results.write(f"waves/{wave}/runs_{batch}_of_{batches}.csv", table)


def gather(results: Results) -> None:
    import stochcal.inference.campaign  # noqa: F401

    results.write("ensemble.nc", results.campaign.ensemble())
    results.write("waves.nc", results.campaign.waves())


def emulate(results: Results) -> None:
    from stochcal.surrogates.emulate import emulate

    problem, ensemble = results.problem, results.ensemble
    surrogate = emulate(problem, ensemble, results.bases, results.cores)
    results.write("cross_validation.nc", surrogate.cross_validate(problem, ensemble))
    results.write("emulator.nc", surrogate)


def calibrate(results: Results) -> None:
    from stochcal.inference.arviz_groups import arviz_groups
    from stochcal.inference.calibrate import calibrate
    from stochcal.inference.derived import with_quantities
    from stochcal.pipeline.snapshot import Snapshot

    problem, surrogate, folder = results.problem, results.surrogate, results.folder
    with results.simulator_held():
        draws = calibrate(problem, surrogate, results.cores)
        if problem.study.derived:
            draws = with_quantities(problem, surrogate, results.ensemble, draws)
        groups = arviz_groups(problem, surrogate, draws)
    draws.save(folder / "posterior.nc", groups)
    results.write("summary.nc", draws.summary)
    results.write("summary.csv", draws.summary)
    results.write("study.nc", Snapshot.of(problem, folder / "emulator.nc"))


def converge(results: Results) -> str:
    from stochcal.inference.draws import require_convergence

    ess = results.problem.study.sampler.ess
    try:
        require_convergence(results.summarised, ess)
    except StudyError as error:
        kept = f"; the draws are in {results.folder / 'posterior.nc'}" if results.is_kept else ""
        raise StudyError(f"{error}{kept}") from None
    return f"R-hat is within its limit, and ESS is at least {ess}\n"


def scenario_batch(results: Results, batch: int, batches: int) -> None:
    runs = results.scenario_runs
    made = runs.simulation.obtain(runs.planned()[batch::batches])
    results.write(f"waves/scenarios_{batch}_of_{batches}.txt", f"{len(made)} runs\n")


def page(results: Results, analysis: str) -> None:
    from stochcal.report import section_page

    section_page(results.folder / "analyses" / analysis, results.problem.study.name)


def figures(results: Results) -> None:
    from stochcal.figures import figures

    shutil.rmtree(results.folder / "figures", ignore_errors=True)
    (results.folder / "figures").mkdir()
    figures(results.outcome(), results.folder / "figures", results.cores)


def report(results: Results) -> None:
    from stochcal.report import report

    folder = results.folder
    report(results.outcome(), folder / "figures", folder / "report.html", results.timings())
