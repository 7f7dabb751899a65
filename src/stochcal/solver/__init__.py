"""A probabilistic solver for ordinary and delay differential equations (Chkrebtii et al. 2016)."""

from stochcal.solver.problem import BlowUpError, SolverError
from stochcal.solver.solution import Solution, solve

__all__ = ["BlowUpError", "Solution", "SolverError", "solve"]
