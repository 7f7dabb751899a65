"""Samplers for a batched log posterior whose prior is standard normal."""
