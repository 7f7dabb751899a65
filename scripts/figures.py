"""Draw a study's figures."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.figures)
