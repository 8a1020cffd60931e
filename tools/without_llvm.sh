#!/usr/bin/env bash
# Runs a command as on a machine with no LLVM: its PATH has every program but LLVM's.
# mlinline then installs conda-forge's. Example: tools/without_llvm.sh ./run_tests.py
set -euo pipefail
shopt -s nullglob extglob

views=$(mktemp -d)
trap 'rm -rf "$views"' EXIT

llvm='@(clang*|llvm*|mlir*|lld?(-*)|ld.lld*|ld64.lld*|wasm-ld*|@(opt|llc|lli)?(-[0-9]*))'
IFS=: read -ra folders <<<"$PATH"
for n in "${!folders[@]}"; do
  hidden=("${folders[n]}"/$llvm)
  if ((${#hidden[@]})); then
    mkdir "$views/$n"
    others=("$(realpath "${folders[n]}")"/!($llvm))
    ((${#others[@]} == 0)) || ln -s "${others[@]}" "$views/$n"
    folders[n]=$views/$n
  fi
done

unset MLINLINE_LLVM
PATH=$(IFS=: && echo "${folders[*]}") "$@"
