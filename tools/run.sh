#!/usr/bin/env bash
# Runs a script of benchmarks/, tests/checks/ or training_set/ with the tests' Python:
#   tools/run.sh tests/checks/fragile_programs.py --seeds 2
set -euo pipefail
if [ $# = 0 ]; then
  echo "usage: $0 SCRIPT [ARGUMENT...], with a script of benchmarks/, tests/checks/ or training_set/" >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
python=$(python3 "$root/tools/bootstrap.py" dev)
PYTHONPATH="$root/src:$root/benchmarks:$root/tests/checks" exec "$python" "$@"
