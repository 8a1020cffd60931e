"""How the library tells its caller what it is doing, since it never prints."""


class Progress:
    """Receives progress. This base class discards it."""

    def note(self, text: str) -> None:
        """A line worth keeping."""

    def status(self, text: str) -> None:
        """The state of the work under way, which replaces the previous state."""

    def result(self, text: str) -> None:
        """A part of the command's output that is known before the rest."""


SILENT = Progress()
