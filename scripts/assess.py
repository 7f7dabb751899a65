"""Estimate the distance from the exact posterior, and the evidence."""

from stochcal.pipeline.job import run_stage

run_stage("assess")
