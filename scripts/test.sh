#!/usr/bin/env bash
# Runs test.py, with the Python that PYTHON names or else with python3.
exec "${PYTHON:-python3}" "$(dirname "$0")/test.py" "$@"
