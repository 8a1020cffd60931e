"""The training set of the shipped policies."""
