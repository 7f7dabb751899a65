"""Analyses beyond the posterior itself. Each gives a section of a report."""
