"""Runs the builders of infra/config on loopback. See docs/deploying.md."""
