"""Ways to run a simulator, and the built-in ones."""
