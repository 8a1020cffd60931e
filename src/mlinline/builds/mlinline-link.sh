# Usage: sh mlinline-link.sh WORD WORD COMMAND...
#
# mlinline.cmake puts this before a link. The usual flag reaches only an lld that Clang searches
# for. If the command names its linker in another way, as with --ld-path, this adds the two words.

plugin=$1 salt=$2
shift 2
linker=$("$@" '-###' 2>&1 | grep '^ ".* "-o" ' | tail -n 1 | cut -d '"' -f 2)
if [ -z "$linker" ] || [ -e "${linker%/*}/mlinline.so" ]; then
  exec "$@"
fi
if "$linker" --version 2>/dev/null | grep -q 'LLD '; then
  exec "$@" "$plugin" "$salt"
fi
case " $* " in *" -flto"*)
  echo "mlinline: note: $linker is not lld, so this link follows no policy. Add -fuse-ld=lld." >&2
esac
exec "$@"
