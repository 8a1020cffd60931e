#!/usr/bin/env bash
# Builds LUCI's own clients and the programs of tools/loopback, and prints their folder.
# Needs Go 1.24 or later. A second run finds them in the cache. With --where it only prints.
set -euo pipefail
cd "$(dirname "$0")/loopback"

cache=${MLINLINE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mlinline}/luci-clients
bin=$cache/$(cat go.mod ./*/*.go | git hash-object --stdin | cut -c-16)

if [ ! -d "$bin" ] && [ "${1:-}" != --where ]; then
  if ! command -v go >/dev/null; then
    echo "error: building LUCI's clients needs Go 1.24 or later on PATH" >&2
    exit 2
  fi
  mkdir -p "$cache"
  staging=$(mktemp -d "$cache/staging.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  # The tests run each client for milliseconds, so trade their speed for a short build:
  # no optimisation, inlining or debug information, and less garbage collection in the compiler.
  GOBIN=$staging/bin CGO_ENABLED=0 GOGC=400 \
    go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' tool ./... >&2
  mv "$staging/bin" "$bin"
fi
echo "$bin"
