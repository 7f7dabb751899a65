# The lecture's stochastic river model. The paper's record is not public, so this one is synthetic.
# For a real river, change both tables and delete `parameters`.
title: River temperature
simulator:
  builtin: river
  model: lecture
  air: {file: ../resources/synthetic_river.csv, value: air_c}
observations: {file: ../resources/synthetic_river.csv, value: water_c, sd: 0.2}
parameters:
  a1: {prior: uniform, low: 5, high: 17}
  a2: {prior: uniform, low: 5, high: 18}
  s0: {prior: uniform, low: 90, high: 140}
  K: {prior: uniform, low: 0, high: 1}
  sigma: {prior: loguniform, low: 0.02, high: 3}
design: {settings: 100, replicates: 10, waves: 1}
discrepancy: {kind: additive, correlation: exponential}
analyses: [compare]
