#!/bin/bash
# Stands in for U-Boot's compiler, and drops the options that only GCC takes for Cortex-M.
# firmware.py sets $CLANG and $FLAGS.
words=()
for word; do
  case $word in
    -mgeneral-regs-only | -marm | --debug-prefix-map=* | --prefix=* | -Os | -g) ;;
    *) words+=("$word") ;;
  esac
done
# Clang's own assembler refuses some of its files.
if [[ " $* " == *" -D__ASSEMBLY__ "* ]]; then
  FLAGS+=" --target=arm-none-eabi -fno-integrated-as"
fi
exec "$CLANG" "-Wl,-T,${0%/*}/u-boot.ld" "${words[@]}" $FLAGS
