"""Find each state's Sobol indices."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.sensitivity)
