"""Installs napari-fcm and napari into .venv, and runs the demo. Arguments go to `napari-fcm demo`."""

import sys

from environment import PROGRAMS, install_project, run

install_project("all")
run(PROGRAMS / "napari-fcm", "demo", *sys.argv[1:])
