#!/bin/sh
# Regenerates the pinned files here. Needs uv. Arguments go to `uv pip compile`, e.g. --upgrade.
set -eu
cd "$(dirname "$0")"
pin() {
  uv pip compile --quiet --system-certs --universal --python-version 3.11 --generate-hashes \
    --no-annotate --custom-compile-command requirements/update.sh --output-file "$@"
}
pin dev.txt dev.in ../pyproject.toml --extra cluster --extra nevergrad "$@"
# The others take dev's versions, so that the tests run what users run.
pin engine.txt engine.in --constraint dev.txt
pin toolkit.txt ../pyproject.toml --extra cluster --constraint dev.txt
pin uv.txt uv.in --constraint dev.txt
# For tools/install_extras.py. TensorFlow 2.15 needs NumPy 1, and PyTorch comes from conda-forge.
pin tensorflow.txt tensorflow.in
pin torch.txt torch.in --no-deps
