#!/usr/bin/env bash
# Builds LUCI's own clients from their Go module, for tests/recipe, and prints their folder.
# Needs Go 1.24 or later. A second run finds them in the cache.
set -euo pipefail

module=go.chromium.org/luci
version=v0.0.0-20250916084246-c4a30d5f11c1
packages=(cipd/client/cmd/cipd client/cmd/cas tools/cmd/fakecas lucicfg/cmd/lucicfg led)

cache=${MLINLINE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mlinline}/luci-clients
bin=$cache/$version

if [ ! -d "$bin" ]; then
  if ! command -v go >/dev/null; then
    echo "error: building LUCI's clients needs Go 1.24 or later on PATH" >&2
    exit 2
  fi
  mkdir -p "$cache"
  staging=$(mktemp -d "$cache/staging.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  targets=()
  for package in "${packages[@]}"; do targets+=("$module/$package@$version"); done
  # The tests run each client for milliseconds, so trade their speed for a short build:
  # no optimisation, inlining or debug information, and less garbage collection in the compiler.
  GOBIN=$staging/bin CGO_ENABLED=0 GOGC=400 \
    go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' "${targets[@]}" >&2
  mv "$staging/bin" "$bin"
fi
echo "$bin"
