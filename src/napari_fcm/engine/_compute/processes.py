"""Starts a Python that works in the background, and ends with this one."""

import atexit
import subprocess
import sys


def start_python(*arguments: str, stdout: int) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(
        # -P keeps the current folder, which may hold anything, off the module path.
        [sys.executable, "-P", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    atexit.register(process.wait)
    atexit.register(process.terminate)  # The last to be registered runs first.
    return process
