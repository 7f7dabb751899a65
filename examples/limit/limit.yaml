title: A pesticide in a pond
simulator:
  python: model.py:simulate
parameters:
  start: {low: 2, high: 10}
  half life: {prior: loguniform, low: 2, high: 15}
observations: observations.csv   # the late cells read <0.5
error: {sd: 0.05, relative: 0.05}
discrepancy: none
