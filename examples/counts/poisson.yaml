title: Daily reports in a town, as Poisson counts
simulator:
  python: model.py:simulate
parameters:
  growth: {low: 0.25, high: 0.45}
  first cases: {prior: integer, low: 2, high: 30}
  days: 35
  contacts cut: 0
  daily vaccinations: 0
observations: observations.csv
error: {family: poisson}
discrepancy: none
