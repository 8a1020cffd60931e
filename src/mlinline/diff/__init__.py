"""Records the code that is generated for a corpus, and compares with the record."""
