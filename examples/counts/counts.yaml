title: Daily reports in a town
simulator:
  python: model.py:simulate
parameters:
  growth: {low: 0.25, high: 0.45}
  first cases: {prior: integer, low: 2, high: 30}
  days: 35                  # a fixed value is passed on, and not calibrated
  contacts cut: 0
  daily vaccinations: 0
observations: observations.csv
error: {family: negative_binomial}
discrepancy: none
analyses: [history, measure]
derived: model.py:derived
scenarios:
  nothing: {days: 150}
  closure: {days: 150, contacts cut: 0.25}
  vaccination: {days: 150, daily vaccinations: 400}
