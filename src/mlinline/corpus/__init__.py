"""Training corpora: unoptimised bitcode with the command line that compiles it."""

from mlinline.corpus.skips import Skip, Skipped
from mlinline.corpus.store import Corpus, Link, Module, Program
