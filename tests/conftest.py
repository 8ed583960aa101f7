"""What all tests share: the option `--check-bounds`, and the tests that Wine cannot run."""

import ctypes
import importlib
import os
import pkgutil
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version")


@pytest.fixture(autouse=UNDER_WINE, scope="session")
def skip_dask_clusters():
    def skip(*arguments, **options):
        pytest.skip("dask.distributed waits for Windows's coarse clock to stand still, and Wine's never does")

    with pytest.MonkeyPatch.context() as patch:
        for name in "Client", "LocalCluster":
            patch.setattr(f"distributed.{name}.__new__", skip)
        yield


def pytest_addoption(parser):
    purpose = "check every index in every kernel, and fail if there is a kernel that no test runs"
    parser.addoption("--check-bounds", action="store_true", help=purpose)


def pytest_configure(config):
    if config.getoption("check_bounds"):
        os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Other processes inherit it.
        importlib.import_module("numba").config.reload_config()
        config.pluginmanager.register(KernelCoverage())


def all_kernels():
    """Each kernel of the engine, by its full name."""
    from numba.extending import is_jitted

    from napari_fcm import engine

    modules = pkgutil.walk_packages(engine.__path__, f"{engine.__name__}.")
    names = [module.name for module in modules if not module.name.endswith("deep.network")]  # It needs torch.
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    return {f"{value.__module__}.{value.__name__}": value for value in values if is_jitted(value)}


def used_kernels():
    """The names of the kernels that this process has called, and of those that they call."""
    from napari_fcm.engine._compute.fingerprint import HASHED_FUNCTIONS

    # A kernel that comes from the cache does not load the kernels that it calls, but it does hash them.
    return [name for name, kernel in all_kernels().items() if kernel.py_func in HASHED_FUNCTIONS]


class KernelCoverage:
    def __init__(self):
        self.used, self.unused = set(), []

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        self.used.update(getattr(node, "workeroutput", {}).get("kernels", []))

    def pytest_sessionfinish(self, session):
        if hasattr(session.config, "workeroutput"):  # One of the processes of pytest-xdist.
            session.config.workeroutput["kernels"] = used_kernels()
        elif session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self.unused = sorted(all_kernels().keys() - self.used - set(used_kernels()))
            if self.unused:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for name in self.unused:
            terminalreporter.write_line(f"FAILED: no test runs the kernel {name}", red=True)
