#!/usr/bin/env bash
# Runs the tests that are too slow for CI. Run .ci/run once before, and for `mlinline embed` install
# Debian's libclang-19-dev, liblld-19-dev, libpolly-19-dev and libzstd-dev. A skipped test fails.
# The still longer checks of tests/checks/ are commands of their own: see tools/run.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
CI=true exec ./run_tests.py -m long "$@"
