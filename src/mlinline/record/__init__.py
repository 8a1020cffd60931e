"""Runs a user's build, and stores its compiles, links and other steps as a recording."""
