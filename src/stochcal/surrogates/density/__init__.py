"""Surrogates of the observations' density, for simulators whose noise is not Gaussian."""
