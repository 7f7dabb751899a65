"""Find the settings that the data do not rule out."""

from stochcal.pipeline.job import run_stage

run_stage("history")
