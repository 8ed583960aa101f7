"""Print the "lowest" or the "newest" requirements of the tests, or the oldest supported "python"."""

import sys
import tomllib
from pathlib import Path

EXTRAS = "itk", "microscopy", "cluster"  # Those that the engine's and the files' tests use.
FOR_THE_TESTS = ["pytest", "pytest-xdist", "scikit-learn", "shapely>=2.1", "xarray"]

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
extras = [project["optional-dependencies"][extra] for extra in EXTRAS]
declared = [name for names in (project["dependencies"], *extras) for name in names]
if unbounded := [name for name in declared if ">=" not in name]:
    sys.exit(f"Declare the lowest version of {', '.join(unbounded)} in pyproject.toml.")
lines = {
    "python": [project["requires-python"].removeprefix(">=")],
    "lowest": [name.replace(">=", "==", 1) for name in declared] + FOR_THE_TESTS,
    "newest": declared + FOR_THE_TESTS,
}
print(*lines[sys.argv[1]], sep="\n")
