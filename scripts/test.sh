#!/usr/bin/env bash
# Installs what the checks need, then runs ruff, mypy and the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh

# The viewer tests need a display with OpenGL. On Linux that is Xvfb with Mesa, so no window opens.
display=()
if [ "$(uname)" = Linux ]; then
    packages=(xvfb xauth libgl1 libegl1 libgl1-mesa-dri libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4
        libxcb-keysyms1 libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 libdbus-1-3
        libfontconfig1 fonts-dejavu-core)
    if command -v apt-get >/dev/null && ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
        as_root=()
        [ "$(id -u)" = 0 ] || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${packages[@]}"
    fi
    if command -v xvfb-run >/dev/null; then
        display=(xvfb-run --auto-servernum --server-args="-screen 0 1920x1080x24")
    elif [ -z "${DISPLAY:-}" ]; then
        echo "The viewer tests need a display: install Xvfb and Mesa." >&2
        exit 1
    fi
fi

install_project test
ruff check .
ruff format --check .
mypy
${display[@]+"${display[@]}"} pytest -q "$@"
