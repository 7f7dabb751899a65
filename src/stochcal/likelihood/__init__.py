"""The observation model that all methods share: y = κ χ(θ) + δ + ε, with χ and δ integrated out.

Arrays over points hold the batch of parameter values in their last axis.
"""
