"""Measures linked programs, and gives the verdict."""
