# Clang runs this in the place of ld.lld, since our configuration file puts its folder first.
# It runs the linker that Clang would have chosen, and adds the options in $ours.

fail() {
  echo "error: mlinline: $1. Give this link what \`mlinline flags --for gcc\` prints," \
    "in the place of the usual flag." >&2
  exit 1
}

# That linker may be a toolchain's wrapper, and depends on all of Clang's arguments. So ask the
# same Clang again with the same arguments, less our configuration file.
mapfile -d '' clang <"/proc/$PPID/cmdline" || fail "cannot read the command of the Clang that links"
for word in "${clang[@]}"; do
  if [[ $word == @* && -p ${word#@} ]]; then
    fail "cannot tell which linker Clang would choose, since its arguments came through a pipe"
  fi
done
edit='s/^--config=.*plugins.+-[0-9a-f]{16}.clang[.]cfg$/-w/'
lld=$(CCC_OVERRIDE_OPTIONS="#${CCC_OVERRIDE_OPTIONS#\#} $edit" \
  "${clang[0]}" "-print-prog-name=${0##*/}" "${clang[@]:1}" 2>/dev/null)
if [[ -z $lld || -e ${lld%/*}/mlinline.so ]]; then
  fail "cannot tell which linker Clang would choose, since our flag is not on its command line"
fi
if ! command -v "$lld" >/dev/null; then
  echo "error: mlinline: Clang finds no ${0##*/}. Install the lld of its release." >&2
  exit 1
fi

# Clang puts a long command into a response file, and quotes each word there.
words=" $* "
for word in "$@"; do
  if [[ $word == @* && -f ${word#@} ]]; then
    # Bash's own substitution takes quadratic time.
    words+="$(LC_ALL=C command -p tr -s '"\n' ' ' <"${word#@}") "
  fi
done

# For MinGW, ld.lld is another linker, which loads no plugin.
case $words in *" -m i386pe"* | *" -m thumb2pe "* | *" -m arm64pe "* | *" -m arm64ecpe "*)
  exec "$lld" "$@"
esac
# An lld of another release cannot load the plugin, and may not even know the option.
if [[ $("$lld" --version 2>/dev/null) != *"LLD $release."* ]]; then
  if [[ $words == *" -plugin-opt="* ]]; then
    echo "mlinline: note: $lld is not lld $release, so this link follows no policy." >&2
  fi
  exec "$lld" "$@"
fi
if [[ $words =~ [-=]thinlto-(distributor[=\ ]|index-only) ]]; then
  echo "mlinline: note: in distributed ThinLTO, Clang loads no plugin to generate code, so that" \
    "step follows no policy. Link without it, or build the policy into your toolchain." >&2
fi
exec "$lld" "$@" "${ours[@]}"
