"""The one exception that the toolkit raises on purpose."""


class MlinlineError(Exception):
    """Bad input or a missing tool. The message names the cause and the cure."""
