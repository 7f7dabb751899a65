"""Score the held-out observations."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.holdout)
