#!/usr/bin/env bash
# Usage: installed.sh [PYTEST-ARGUMENT...]
# Installs the package with pip beside conda-forge's newest torch, and tests it there. With ccache as CMake's
# compiler launcher, both here and for the build in build/, only the module is compiled anew.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
root=$PWD
conda=$(tools/dev/conda-environment)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$conda/bin/python" -m venv --system-site-packages --without-pip "$work/venv"
python=$work/venv/bin/python
# pip would take the compilers that built Python, and ccache tells compilers apart by their names.
CC=${CC:-cc} CXX=${CXX:-c++} "$python" -m pip install --quiet --no-build-isolation --no-index -C cmake.define.TUTTI_WERROR=ON .

cd "$work"
unset PYTHONPATH
package=$("$python" -c 'import tutti; print(tutti.__path__[0])')
if readelf --dynamic "$package"/*.so "$package"/lib/*.so "$package/bin/tutti" | grep -F "$root"; then
  echo "The installed package needs the checkout." >&2
  exit 1
fi
TUTTI_ENGINE=jit venv/bin/tutti run -n 2 -- "$python" "$root/examples/python/pi.py"
# The entry point lets torch find the backend with no import.
"$python" -c 'import torch.distributed as dist; dist.init_process_group("tutti", store=dist.HashStore(), rank=0, world_size=1)'
"$python" -m pytest -p no:cacheprovider "$root/tests/python" "$@"
