import os
import sys

# recipes.py starts this file by its path, in isolated mode.
sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

from recipe_lite.cli import main

sys.exit(main(sys.argv[1:]))
