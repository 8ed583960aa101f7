#!/usr/bin/env bash
# Installs napari-fcm and napari into .venv, and runs the demo. Arguments go to `napari-fcm demo`.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/setup.sh
install_project all
napari-fcm demo "$@"
