#!/usr/bin/env bash
# Runs the engine's, the files' and the command's tests on Windows's own Python, under Wine.
# Arguments replace pytest's. It needs micromamba, and installs Wine on Debian or Ubuntu.
# Set VERSIONS_DIR to keep the environment between runs.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "$0 needs micromamba, to install Windows's Python." >&2; exit 1; }
python3 scripts/environment.py wine wine64 binutils-mingw-w64-x86-64
folder=${VERSIONS_DIR:-$(mktemp -d)}
prefix=$folder/windows
mkdir -p "$prefix"

# Python needs Microsoft's own C library, and no test needs Wine's .NET or its browser.
export WINEPREFIX=$prefix/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winedbg.exe=" PYTHONUNBUFFERED=1
unset DISPLAY PYTHONPATH
trap 'wineserver --kill || true; [ -n "${VERSIONS_DIR:-}" ] || rm -rf "$folder"' EXIT

# The first argument is a limit in minutes. Python cannot start under Wine if a standard stream is a plain file.
windows() { true | timeout --kill-after=10 "$1m" wine "${@:2}" 2>&1 | cat; }

python=$prefix/venv/Scripts/python.exe
if [ ! -f "$python" ]; then
    # Python 3.12 calls functions that Wine 8 lacks.
    timeout 10m micromamba create --quiet --yes --prefix "$prefix/python" --platform win-64 \
        --override-channels --channel conda-forge python=3.11
    find "$prefix/python" -name 'api-ms-win-*.dll' -delete # Wine has its own.
    windows 3 winecfg -v win10
    # Packages written in Rust, such as pydantic, take random bytes from a library that Wine 8 lacks.
    # This one passes the call on to the older function that does the same.
    echo "EXPORTS ProcessPrng = advapi32.SystemFunction036" >"$prefix/random.def"
    x86_64-w64-mingw32-ld --shared --entry 0 "$prefix/random.def" -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    windows 3 "$prefix/python/python.exe" -m venv "Z:$prefix/venv"
fi
python3 .ci/requirements.py newest >"$prefix/requirements.txt"
windows 10 "$python" -m pip install --quiet --no-compile --only-binary :all: --requirement "Z:$prefix/requirements.txt"
windows 3 "$python" -m pip install --quiet --no-deps --editable .
cp .ci/wine/sitecustomize.py "$prefix/venv/Lib/site-packages"

echo "Testing on Windows's Python under $(wine --version 2>/dev/null)"
export NUMBA_CACHE_DIR=Z:$prefix/kernels
# A test that takes five minutes ends its process, and the other tests go on in a new one.
pytest=("$python" -m pytest -q -o cache_dir="Z:$prefix/pytest" -o faulthandler_timeout=300 -o faulthandler_exit_on_timeout=true)
[ $# -gt 0 ] || set -- --numprocesses logical tests/engine tests/io tests/cli
windows 35 "${pytest[@]}" --cache-clear "$@" | tee "$prefix/log" && exit
# Wine itself can hang or crash. If that is all that went wrong, those tests get one more try.
failures=$(grep -c -E '^(FAILED|ERROR) ' "$prefix/log" || true)
crashes=$(grep -c "^worker '.*' crashed while running" "$prefix/log" || true)
((0 < crashes && crashes < 4 && crashes == failures)) || exit 1
windows 10 "${pytest[@]}" --last-failed "$@"
