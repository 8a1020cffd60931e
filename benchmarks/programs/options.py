"""The command line of a benchmark that trains and tunes on each program."""

import argparse
from pathlib import Path

from .benchmark_set import BENCHMARKS, LARGE

BY_NAME = {program.name: program for program in (*BENCHMARKS, *LARGE)}


def parser_for(doc: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--train", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--tune", type=float, default=600, metavar="SECONDS")
    usual = [program.name for program in BENCHMARKS]
    parser.add_argument("--only", nargs="+", choices=BY_NAME, default=usual)
    return parser
