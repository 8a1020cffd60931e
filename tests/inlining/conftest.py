import sys
from pathlib import Path

# The generator and the policies on trial are those of the long checks.
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
