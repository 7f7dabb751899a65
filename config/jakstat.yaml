# JAK-STAT signalling under the probabilistic solver, against the data of Swameye et al. (2003).
# The priors are the lecture's. Their bounds and the prior of κ are ours.
title: JAK-STAT signalling
simulator: {builtin: jakstat}
observations: ../resources/jakstat.csv
design: {settings: 100, replicates: 10}
discrepancy:
  y1: {kind: multiplicative, kappa: {prior: normal, mean: 0.005, sd: 0.01}}
  y2: {kind: multiplicative, kappa: {prior: normal, mean: 0.005, sd: 0.01}}
  y3: none
  y4: none
