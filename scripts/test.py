"""Installs what the checks need, then runs ruff, mypy and the tests. Arguments go to pytest."""

import os
import shutil
import sys

from environment import PYTHON, install_debian_packages, install_project, run

DISPLAY_PACKAGES = """
    xvfb xauth libgl1 libegl1 libgl1-mesa-dri libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4
    libxcb-keysyms1 libxcb-shape0 libxcb-xinerama0 libxcb-image0 libxcb-render-util0 libdbus-1-3
    libfontconfig1 fonts-dejavu-core
"""


def virtual_display():
    """The viewer's tests need a display with OpenGL. On Linux that is Xvfb with Mesa, so no window opens."""
    if sys.platform != "linux":
        return []
    install_debian_packages(DISPLAY_PACKAGES.split())
    if shutil.which("xvfb-run"):
        return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24 -noreset"]
    if not os.environ.get("DISPLAY"):
        sys.exit("The viewer's tests need a display: install Xvfb and Mesa.")
    return []


display = virtual_display()
install_project("test")
run(PYTHON, "-m", "ruff", "check", ".")
run(PYTHON, "-m", "ruff", "format", "--check", ".")
run(PYTHON, "-m", "mypy")
run(*display, PYTHON, "-m", "pytest", "-q", "--numprocesses=logical", *sys.argv[1:])
