"""What carries a study through its stages, for the workflow and the Python API alike."""
