#!/usr/bin/env bash
# Runs the engine's and the files' tests in a new environment. Further arguments replace pytest's.
#   lowest: the oldest supported Python, with each dependency at the floor that pyproject.toml declares
#   newest: conda-forge's newest Python for which every dependency has a wheel, with the newest packages.
#           It also checks the bounds of every kernel.
# It needs micromamba. Set VERSIONS_DIR to keep the environments between runs.
set -euo pipefail
cd "$(dirname "$0")/.."
kind=${1:-}
[[ $kind == lowest || $kind == newest ]] || { echo "Usage: $0 lowest|newest [PYTEST ARGUMENTS]" >&2; exit 2; }
shift
command -v micromamba >/dev/null || { echo "$0 needs micromamba, to install other versions of Python." >&2; exit 1; }
folder=${VERSIONS_DIR:-$(mktemp -d)}
[ -n "${VERSIONS_DIR:-}" ] || trap 'rm -rf "$folder"' EXIT
prefix=$folder/$kind python=$folder/$kind/bin/python
mkdir -p "$folder"
python3 .ci/requirements.py "$kind" >"$prefix.txt"

create() { micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1" pip; }
install() { "$python" -m pip install --quiet --upgrade --only-binary :all: --requirement "$prefix.txt"; }

oldest=$(python3 .ci/requirements.py python)
[ -x "$python" ] || create "$([ "$kind" = lowest ] && echo "python=$oldest" || echo python)"
until install; do
    # A new Python gets its wheels over some months.
    minor=$("$python" -c "import sys; print(sys.version_info.minor)")
    [ "$kind" = newest ] && [ "$minor" -gt $((${oldest#3.} + 1)) ] || exit 1
    echo "Not every dependency installs on Python 3.$minor: trying 3.$((minor - 1))."
    rm -rf "$prefix"
    create "python=3.$((minor - 1))"
done
"$python" -m pip install --quiet --no-deps --editable .
echo "Testing the $kind versions on $("$python" --version)"
if [ $# -eq 0 ]; then
    set -- --numprocesses logical tests/engine tests/io src/napari_fcm/engine src/napari_fcm/io
    # A new environment compiles every kernel anyway, so checking bounds here needs no further compilation.
    [ "$kind" = lowest ] || set -- --check-bounds "$@"
fi
NUMBA_CACHE_DIR=$prefix/kernels "$python" -m pytest -q "$@"
