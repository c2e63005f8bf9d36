#!/usr/bin/env bash
# Usage: other_routes.sh deb BUILD-FOLDER
#        other_routes.sh fetch [CMAKE-ARGUMENT...]
# Builds and runs the outside project against the Debian package, unpacked into a temporary folder; or with the
# last commit fetched by FetchContent, unoptimized and with every optional part off.
set -euo pipefail
case ${1:-}/$# in
  deb/2) build=$(realpath "$2") ;;
  fetch/*) ;;
  *) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
# shellcheck source=tests/package/steps.sh
source "$(dirname "$0")/steps.sh"

if [[ $1 == deb ]]; then
  prints '.deb' cpack --config "$build/CPackConfig.cmake" -B packages
  package=(packages/tutti_*.deb)
  dpkg-deb --field "${package[0]}" Package Version Depends Recommends Suggests
  prints 'libstdc++6' dpkg-deb --field "${package[0]}" Depends
  [[ $output != *llvm* && $output != *mpi* && $output != *tutti* ]] || die "the package demands too much: $output"
  dpkg -x "${package[0]}" unpacked
  if compgen -G 'unpacked/usr/lib/libtutti_jit*' >/dev/null; then
    prints 'libllvm' dpkg-deb --field "${package[0]}" Recommends
  fi
  check_installed "$work/unpacked/usr"
else
  check_application "$work/application/_deps/tutti-build/bin/tutti" -DFETCH_FROM="file://$root" \
    -DFETCH_TAG="$(git -C "$root" rev-parse HEAD)" -DTUTTI_{JIT,VERBS,PMIX,OFFLOAD,MPI}=OFF "${@:2}"
fi
echo "passed"
