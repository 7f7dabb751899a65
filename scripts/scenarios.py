"""Run the scenarios, and compare them."""

from stochcal.pipeline.job import run_stage

run_stage("scenarios")
