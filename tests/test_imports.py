"""Imports point one way: between the layers, and among the modules and packages inside each of them."""

import ast
import functools
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parent.parent / "src"
VIEWER = {"napari", "magicgui", "qtpy", "superqt", "PyQt6", "PySide6"}
FORMATS = {"tifffile", "imageio", "nibabel", "SimpleITK", "zarr", "PIL"}
FORBIDDEN = {
    "engine": VIEWER
    | FORMATS
    | {"napari_fcm.io", "napari_fcm.batch", "napari_fcm.cli", "napari_fcm.widgets"},
    "io": VIEWER | {"napari_fcm.batch", "napari_fcm.cli", "napari_fcm.widgets"},
    "batch": VIEWER | FORMATS | {"click", "tqdm", "napari_fcm.cli", "napari_fcm.widgets"},
    "widgets": {"napari_fcm.cli"},
    "cli": {"napari_fcm.widgets"},
}
ALLOWED = {("napari_fcm.engine.analysis.tiles", "zarr")}  # As scratch space, not as a user's file.


def module_name(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def imported_names(path):
    """Everything that a file imports, also inside functions and for type checking."""
    package = ".".join(path.relative_to(SOURCE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


MODULES = {module_name(path): path for path in SOURCE.rglob("*.py")}
# A package with a stub loads each of these names from another module, on first use.
LAZY = {
    f"{module_name(stub)}.{name.rpartition('.')[2]}": name
    for stub in SOURCE.rglob("*.pyi")
    for name in imported_names(stub)
}


@functools.cache
def imports():
    return [(module, name) for module, path in MODULES.items() for name in imported_names(path)]


def defining_module(name):
    while name not in MODULES and name in LAZY:
        name = LAZY[name]
    return name if name in MODULES else name.rpartition(".")[0]


def circle_in(package, pairs):
    """A circle among a package's modules and subpackages, where each subpackage counts as one. Or None."""
    depth, graph = package.count(".") + 2, graphlib.TopologicalSorter()
    for pair in pairs:
        importer, imported = (".".join(name.split(".")[:depth]) for name in pair)
        if importer != imported and is_within(importer, package) and is_within(imported, package):
            graph.add(importer, imported)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return " imports ".join(reversed(error.args[1]))
    return None


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_layers_import_only_what_lies_below_them(layer):
    found = [pair for pair in imports() if is_within(pair[0], f"napari_fcm.{layer}") and pair not in ALLOWED]
    assert found
    assert not [pair for pair in found if any(is_within(pair[1], other) for other in FORBIDDEN[layer])]


@pytest.mark.parametrize("package", sorted(name for name, path in MODULES.items() if path.stem == "__init__"))
def test_no_imports_form_a_circle(package):
    assert circle_in(package, [(module, defining_module(name)) for module, name in imports()]) is None


def test_a_circle_through_a_subpackage_is_found():
    pairs = [("p.a", "p.sub.one"), ("p.sub.two", "p.a")]
    assert "p.sub imports p.a" in circle_in("p", pairs)
    assert circle_in("p", pairs[:1]) is None


def test_only_the_engine_imports_its_private_modules():
    engine = "napari_fcm.engine"
    outside = [pair for pair in imports() if is_within(pair[1], engine) and not is_within(pair[0], engine)]
    assert outside
    assert not [pair for pair in outside if "._" in pair[1]]


def test_the_top_level_names_load_only_when_they_are_used():
    code = (
        "import sys, napari_fcm; print('numpy' in sys.modules);"
        "from napari_fcm import fit, segment;"
        "print(*{'numba', 'dask', 'nibabel', 'SimpleITK'} & set(sys.modules));"
        "print(segment is napari_fcm.engine.segment, all(getattr(napari_fcm, n) for n in napari_fcm.__all__))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert done.stdout.split() == ["False", "True", "True"], done.stderr
