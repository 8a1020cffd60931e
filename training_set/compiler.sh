#!/bin/bash
# Stands in for a package's compiler, so that every build system gets the same flags.
# builds.py sets $CLANG, and $FLAGS in the place of the package's own choices.
words=()
for word; do
  case $word in
    -O* | -g | -g[0-9g]* | -s | -static | --static | -flto* | -fopenmp | -lgomp | -march=* | -m64 | -msse* | \
      -ftree-* | -funroll* | -finline* | -fstack-* | -ffast-math | -Werror* | -pedantic*) ;;
    *) words+=("$word") ;;
  esac
done
case $0 in
  *++) exec "$CLANG" --driver-mode=g++ -std=gnu++14 "${words[@]}" $FLAGS $CXX_ONLY ;;
  *) exec "$CLANG" -std=gnu17 "${words[@]}" $FLAGS ;;
esac
