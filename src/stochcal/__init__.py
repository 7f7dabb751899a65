"""Bayesian calibration of slow, stochastic, multi-state simulators."""
