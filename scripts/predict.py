"""Predict on the simulator's grid."""

from stochcal.pipeline import stages
from stochcal.pipeline.job import run_stage

run_stage(stages.predict)
