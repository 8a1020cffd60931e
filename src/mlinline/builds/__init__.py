"""Users' builds, and how to make their binaries again."""
