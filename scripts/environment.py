"""Installs what demo.py and test.py need, on Linux, macOS and Windows. It uses only the standard library.

Run as a script, it installs the Debian packages that its arguments name.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")


def run(*command):
    """Run a command in the checkout, with the programs of .venv on the path. If it fails, so do we."""
    environment = dict(os.environ, PATH=os.pathsep.join([str(PROGRAMS), os.environ.get("PATH", "")]))
    try:
        status = subprocess.call([str(part) for part in command], cwd=str(ROOT), env=environment)
    except KeyboardInterrupt:
        status = 130
    if status:
        sys.exit(status)


def install_project(extra):
    """Install the project with one extra into .venv, which is made if it is not there."""
    # pip comes last, so a .venv without it was left by an attempt that failed.
    if not (PYTHON.exists() and PYTHON.with_name("pip" + PYTHON.suffix).exists()):
        if sys.version_info < (3, 11):  # noqa: UP036
            sys.exit(
                f"napari-fcm needs Python 3.11 or later, which {sys.executable} is not. Run this script "
                "with a newer one. With bash, name it in PYTHON, as in PYTHON=python3.12."
            )
        run(sys.executable, "-m", "venv", VENV)
        print("Installing into .venv, which takes a few minutes.", file=sys.stderr)
    run(PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".[{extra}]")
    # This file says in UTF-8 where the source is, but Python 3.11 on Windows reads it in another encoding. So
    # a checkout under a folder such as José would not be found. A relative path has no such letters.
    for link in VENV.glob("Lib/site-packages/*napari_fcm.pth"):
        link.write_text(os.path.relpath(ROOT / "src", link.parent), "ascii")


def install_debian_packages(names):
    """Install them if any is missing. On a system without apt this does nothing."""
    if not shutil.which("apt-get"):
        return
    if subprocess.call(["dpkg", "--status", *names], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        as_root = [] if os.geteuid() == 0 else ["sudo"]
        apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "--yes", *names)


if __name__ == "__main__":
    install_debian_packages(sys.argv[1:])
