"""The study file: its models and its loader. Nothing here imports NumPy at start-up."""
