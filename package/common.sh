# shellcheck shell=bash
# What make-package and make-image share. Both take the folder of a finished build, and a folder to write to.
set -euo pipefail
umask 022
export LC_ALL=C

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

[[ $# -eq 2 && -x $1/muster && -d $2 ]] || fail "expected BUILD_DIR, where muster is built, and OUTPUT_DIR"
build=$(realpath "$1")
# shellcheck disable=SC2034 # For the scripts that read this one.
output=$2
sources=$(realpath "$(dirname "$0")/..")
toolchain=$(sed -n 's/^CMAKE_PREFIX_PATH:[A-Z]*=//p' "$build/CMakeCache.txt")
epoch=${SOURCE_DATE_EPOCH:-$(<"$build/commit-time")}
# shellcheck disable=SC2034
{ read -r _ version && read -r _ commit; } < <("$build/muster" version)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Replaces the toolchain's path in each of a binary's strings, and pads the string with NULs. OpenSSL would
# otherwise load its config and modules from that path, which on another machine may be anyone's to create.
forget_toolchain() {
  local file=$1 found text shorter
  grep -zabF -- "$toolchain" "$file" >"$work/strings" || [[ $? -eq 1 ]]
  while IFS= read -r -d '' found; do
    text=${found#*:}
    shorter=${text//"$toolchain"//etc/muster}
    { printf '%s' "$shorter" && head -c $((${#text} - ${#shorter})) /dev/zero; } |
      dd of="$file" seek="${found%%:*}" oflag=seek_bytes conv=notrunc status=none
  done <"$work/strings"
}

# Arguments: a program or library, and where its stripped copy goes.
add_binary() {
  mkdir -p "$(dirname "$2")"
  "$toolchain/bin/strip" --strip-unneeded -o "$2" "$1"
  chmod 755 "$2"
}

# Copies what a binary needs from the toolchain into a folder. glibc is not among that.
add_libraries() {
  local binary=$1 folder=$2 name
  for name in $("$toolchain/bin/readelf" -d "$binary" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
    if [[ -e $folder/$name || ! -e $toolchain/lib/$name ]]; then continue; fi
    case $name in
      libabsl_* | libboost_* | libcrypto.* | libssl.* | libgcc_s.* | libstdc++.* | libprometheus-cpp-* | libyaml-cpp.*) ;;
      *) fail "muster now links $name: add its licence to package/licenses, and its name to package/common.sh" ;;
    esac
    add_binary "$toolchain/lib/$name" "$folder/$name"
    forget_toolchain "$folder/$name"
    add_libraries "$folder/$name" "$folder"
  done
}

# Arguments: the folder to fill, and the path under which muster will find its libraries.
add_muster() {
  local prefix=$1
  add_binary "$build/muster" "$prefix/bin/muster"
  "$toolchain/bin/cmake" -DFILE="$prefix/bin/muster" -DRUNPATH="$2" -P "$sources/package/set_runpath.cmake" >/dev/null
  forget_toolchain "$prefix/bin/muster"
  ln -s muster "$prefix/bin/kubectl-muster"
  add_libraries "$prefix/bin/muster" "$prefix/lib"
}

add_licenses() {
  install -D -m 644 -t "$1" "$sources/LICENSE"
  install -D -m 644 -t "$1/licenses" "$sources"/package/licenses/*
}

# Prints a tar archive that depends only on names, modes and contents. Arguments: a folder, and names in it.
archive() {
  tar --create --format=gnu --sort=name --mtime="@$epoch" --owner=0 --group=0 --numeric-owner --directory="$1" "${@:2}"
}
