# How fast does a cup of coffee cool, and how warm is the room?
#     stochcal check study.yaml --try
#     stochcal run study.yaml
# Paths are relative to this file. Only simulator, parameters and observations are required.
title: Cooling coffee
seed: 1

# A Python function. For a program, use `command`; for runs made elsewhere, `ensemble`.
simulator:
  python: model.py:simulate

# A prior for each parameter.
parameters:
  rate: {prior: loguniform, low: 0.02, high: 0.2}   # per minute
  room: {prior: normal, mean: 20, sd: 3}            # °C

# The simulator's coordinates, `value`, and `sd` if it is known.
observations: observations.csv

# A small, fixed budget. Without this line, waves of runs are aimed at the posterior until it is
# within 0.1 sds of the exact one. Every finished run is reused.
design: {settings: 30, replicates: 4}

# These synthetic data come from the simulator itself. Real data seldom do: delete this line,
# and a smooth departure from the simulator is estimated too.
discrepancy: none
