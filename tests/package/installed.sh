#!/usr/bin/env bash
# Usage: installed.sh BUILD-FOLDER
# Installs Tutti, moves the copy, and builds and runs an outside project against it.
set -euo pipefail
build=$(realpath "$1")
# shellcheck source=tests/package/steps.sh
source "$(dirname "$0")/steps.sh"

prints 'libtutti.so' cmake --install "$build" --prefix "$work/first"
mv first moved

# No text file and no search path may lead back, wherever this runs.
if grep -rIlF -e "$build/" -e "$root/" -e "$work/first" moved; then die "these files name a folder that may be gone"; fi
while IFS= read -r -d '' binary; do
  output=$(readelf -d "$binary")
  [[ $output != *"$build/"* ]] || die "$binary searches the build folder"
done < <(find moved -type f \( -name '*.so*' -o -name tutti \) -print0)

# Where the system allows it, the sources and the build are hidden as well.
if unshare --map-root-user --mount mount -t tmpfs none "$build" 2>/dev/null; then
  export -f die prints check_application check_links check_installed
  # shellcheck disable=SC2016  # The inner shell expands them.
  unshare --map-root-user --mount bash -euo pipefail -c \
    'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && check_installed "$3"' - "$build" "$root" "$work/moved"
  echo "passed, with the sources and the build hidden"
else
  check_installed "$work/moved"
  echo "passed; with no mount namespace to hide the build in, only its paths were looked for"
fi
