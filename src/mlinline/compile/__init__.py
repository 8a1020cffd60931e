"""Compiles modules under a policy, in this process's Clang, in workers or in a user's build."""
