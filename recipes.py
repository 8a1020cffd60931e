#!/usr/bin/env python3
"""Runs this repository's recipes: `./recipes.py run RECIPE`, `./recipes.py test run`.

LUCI's engine does the work when `-O recipe_engine=PATH` is given, or when `cipd` and `vpython3`
are on PATH. Otherwise src/recipe_lite does. See docs/deploying.md.
"""

import os
import sys

sys.path.insert(0, os.path.join(os.path.dirname(os.path.realpath(__file__)), "tools"))

import launch

if __name__ == "__main__":
    launch.main(sys.argv[1:])
