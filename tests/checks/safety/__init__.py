"""What the checks of the safety rules share, with each other and with the tests."""
