"""Count a river's days and diagnose its residuals."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.record)
