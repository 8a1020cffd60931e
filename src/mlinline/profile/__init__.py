"""Profile-guided size: the policy decides only where a profile says that code is cold."""
