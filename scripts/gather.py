"""Gather the finished runs into one ensemble."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.gather)
