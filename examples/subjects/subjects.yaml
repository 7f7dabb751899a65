title: A drug in eight subjects
simulator:
  python: model.py:simulate
experiments: subjects.csv          # each one's dose and weight
parameters:
  litres per kg: {low: 0.3, high: 0.8}
  clearance:                       # each subject's own, from a population
    prior: lognormal
    mu: {prior: normal, mean: 1.5, sd: 0.4}
    sigma: {low: 0.05, high: 0.6}
    per: experiment
observations: observations.csv
error: {sd: 0.2}
discrepancy: none
