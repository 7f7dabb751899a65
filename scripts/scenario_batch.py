"""Make a batch of the scenarios' runs."""

from stochcal.pipeline.job import run_stage

run_stage("scenario_batch")
