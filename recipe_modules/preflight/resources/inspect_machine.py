"""Usage: inspect_machine.py FOLDER PROGRAM... Prints the free space and the missing programs."""

import json
import shutil
import sys

if __name__ == "__main__":
    folder, *programs = sys.argv[1:]
    missing = [program for program in programs if not shutil.which(program)]
    print(json.dumps({"missing": missing, "free_bytes": shutil.disk_usage(folder).free}))
