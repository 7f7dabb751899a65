"""Reduce the outputs to a few components."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.basis)
