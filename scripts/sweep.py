"""Sweep the discrepancy's prior scale."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.sweep)
