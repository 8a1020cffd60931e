"""What the checks of docs/safety.md share, with each other and with the tests."""
