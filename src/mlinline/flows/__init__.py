"""Sequences of stages: all that a command does between parsing and printing."""
