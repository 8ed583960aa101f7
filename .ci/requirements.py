"""Print what `versions.sh` installs: "lowest" or "newest" requirements, or the oldest supported "python"."""

import sys
import tomllib
from pathlib import Path

FOR_THE_VIEWER = {"all", "test", "bench", "docs"}  # Extras that the engine's and the files' tests do not use.
FOR_THE_TESTS = ["pytest", "pytest-xdist", "scikit-learn", "shapely>=2.1", "xarray"]

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))["project"]
extras = [names for extra, names in project["optional-dependencies"].items() if extra not in FOR_THE_VIEWER]
declared = [name for names in (project["dependencies"], *extras) for name in names]
declared = [name for name in declared if not name.startswith(project["name"])]
if unbounded := [name for name in declared if ">=" not in name]:
    sys.exit(f"Declare the lowest version of {', '.join(unbounded)} in pyproject.toml.")
lines = {
    "python": [project["requires-python"].removeprefix(">=")],
    "lowest": [name.replace(">=", "==", 1) for name in declared] + FOR_THE_TESTS,
    "newest": declared + FOR_THE_TESTS,
}
print(*lines[sys.argv[1]], sep="\n")
