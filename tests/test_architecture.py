"""The import rules of docs/architecture.md. Imports inside functions and under TYPE_CHECKING count too."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import whywhere

PACKAGE_DIRECTORY = Path(whywhere.__file__).parent
TEST_DIRECTORY = Path(__file__).parent
# A top-level module or package may import only those before it.
LAYERS = [
    *["errors", "progress", "stages", "jit", "cautions", "warning_filters"],
    *["formatting", "name_matching", "read_options", "settings"],
    *["stats", "io", "display", "scoring", "data", "models", "hpd", "search"],
    *["drivers", "directions", "slices", "drift", "repairs", "comparison", "diagnosis", "monitoring"],
    *["study", "report", "runs", "notebook", "cli", "__main__"],
]


def list_imported_names(path):
    """Return the dotted name of everything that the file at `path` imports."""
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


@pytest.fixture(scope="module")
def import_graph():
    """Map each module of the package to the modules of the package that it imports."""
    paths = {
        ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE_DIRECTORY.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = [name for name in list_imported_names(path) if name.startswith("whywhere.")]
        graph[module] = {name if name in paths else name.rpartition(".")[0] for name in names}
    return graph


def test_imports_follow_layer_order(import_graph):
    def get_layer(module):
        return LAYERS.index(module.split(".")[1])

    upward_imports = [
        (module, imported)
        for module, imports in import_graph.items()
        for imported in imports
        if get_layer(imported) > get_layer(module)
    ]
    assert upward_imports == []


def test_imports_have_no_cycle(import_graph):
    assert set(TopologicalSorter(import_graph).static_order()) == set(import_graph)  # a cycle raises CycleError


def test_package_names_hide_no_public_name():
    assert set(LAYERS) & set(whywhere.__all__) == set()


def test_test_directories_mirror_packages():
    packages, tested_packages = (
        {path.parent.name for path in directory.glob(pattern)}
        for directory, pattern in ((PACKAGE_DIRECTORY, "*/__init__.py"), (TEST_DIRECTORY, "*/test_*.py"))
    )
    assert tested_packages == packages


def test_tests_import_no_other_test_and_no_benchmark():
    forbidden_imports = [
        (path.name, name)
        for path in TEST_DIRECTORY.rglob("*.py")
        for name in list_imported_names(path)
        if name.startswith(("benchmarks", "tests.")) and not name.startswith("tests.support.")
    ]
    assert forbidden_imports == []


@pytest.mark.parametrize(
    ("statement", "libraries"),
    [
        ("from whywhere.cli.main import build_parser; build_parser()", {"pandas", "numpy"}),
        ("from whywhere import Study, open_run, attribute", {"matplotlib", "numba", "sklearn", "statsmodels"}),
    ],
)
def test_import_defers_heavy_libraries(statement, libraries):
    program = f"import sys; {statement}; print(*sys.modules)"
    assert libraries & set(subprocess.check_output([sys.executable, "-c", program], text=True).split()) == set()
