# The `jakstat` study with all its runs placed at once, as in the paper.
title: JAK-STAT signalling, one-shot design
simulator: {builtin: jakstat}
observations: ../resources/jakstat.csv
design: {settings: 100, replicates: 10, waves: 1}
discrepancy:
  y1: {kind: multiplicative, kappa: {prior: normal, mean: 0.005, sd: 0.01}}
  y2: {kind: multiplicative, kappa: {prior: normal, mean: 0.005, sd: 0.01}}
  y3: none
  y4: none
analyses: [compare]
