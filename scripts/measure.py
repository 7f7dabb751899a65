"""Rank the observations that could be made next."""

from stochcal.pipeline.job import run_stage

run_stage("measure")
