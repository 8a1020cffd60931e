"""Policies, the features that they read, and the stages that they are made for."""
