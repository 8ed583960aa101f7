#!/usr/bin/env bash
# Runs demo.py, with the Python that PYTHON names or else with python3.
exec "${PYTHON:-python3}" "$(dirname "$0")/demo.py" "$@"
