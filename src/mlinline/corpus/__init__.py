"""Training corpora: unoptimised bitcode with the command line that compiles it."""
