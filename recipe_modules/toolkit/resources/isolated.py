"""Usage: python -I isolated.py SOURCE ARGUMENT... Runs the mlinline that is in SOURCE.

This is for running a user's build. With `-m`, the files in their folder would shadow our modules,
and the build would get our PYTHONPATH in place of its own.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path.insert(0, sys.argv.pop(1))
    runpy.run_module("mlinline", run_name="__main__")
