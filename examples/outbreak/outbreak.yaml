title: Reported cases in a village
simulator:
  python: model.py:simulate
parameters:
  R0: {low: 1, high: 4}
  reported share: {low: 0.1, high: 0.9}
observations: observations.csv   # the first 40 days; the other 30 are forecast
error: none                      # the model's output is itself what is observed
design: {runs: 1000}
discrepancy: none
