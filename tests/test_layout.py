"""The shape of the source: no import circles, and no two classes of one name."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in sorted((ROOT / "peer").rglob("*.py"))
}


def imports(tree):
    """The modules of ours that it names anywhere, in functions and for annotations too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports(tree)) for module, tree in MODULES.items()}
    assert "peer.daemon.peer" in graph["peer.cli.run"]  # imported inside a function
    TopologicalSorter(graph).prepare()  # raises a CycleError that lists the circle


def test_no_two_classes_have_one_name():
    nodes = (node for tree in MODULES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
