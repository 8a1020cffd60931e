"""Kills training at random moments, and checks that each run resumes to the unbroken run's policy.

    tools/run.sh tests/checks/kills.py INPUT [KILLS]

INPUT is a corpus, on which it runs `train`, or a recording, on which it runs `run`.
"""

import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import MLINLINE

from mlinline import Policy
from mlinline.record import recording


def main(corpus: str, kills: str = "30") -> None:
    def command(out: Path) -> list[str]:
        name = "run" if recording.is_recording(Path(corpus)) else "train"
        return [*MLINLINE, name, corpus, "--rounds=3", f"--out={out}"]

    rng, starts, same = random.Random(0), Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        subprocess.run(command(whole := Path(scratch, "whole")), capture_output=True, check=True)
        seconds, expected = time.monotonic() - began, (whole / "policy.safetensors").read_bytes()
        if not Policy.load(whole / "policy.safetensors").provenance.get("round"):
            sys.exit("Training keeps its warm start on this corpus, which would prove little.")
        while starts.total() < int(kills):
            with tempfile.TemporaryDirectory() as name:
                argv = command(out := Path(name))
                with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
                    time.sleep(rng.uniform(0, seconds))
                    run.kill()
                if not run.returncode:
                    continue  # It had finished.
                said = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
                resumed = re.search(r"Resuming after round \d+", said)
                starts[resumed[0] if resumed else "From the start"] += 1
                same += (out / "policy.safetensors").read_bytes() == expected
    print(f"{same} of {kills} gave the same file: {dict(sorted(starts.items()))}")
    sys.exit(same != int(kills))


if __name__ == "__main__":
    main(*sys.argv[1:])
