#!/bin/bash
# Stands in for U-Boot's compiler, and drops the options that only GCC takes for Cortex-M.
# firmware.py sets $CLANG and $FLAGS.
words=()
for word; do
  case $word in
    -mgeneral-regs-only | -marm | --debug-prefix-map=* | -Os | -g | -flto) ;;
    *) words+=("$word") ;;
  esac
done
# For this target, Clang finds GCC's assembler.
[[ " $* " == *" -D__ASSEMBLY__ "* ]] && FLAGS+=" --target=arm-none-eabi"
exec "$CLANG" "${words[@]}" $FLAGS
