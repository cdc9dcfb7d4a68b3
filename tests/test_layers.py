"""The package's shape: one notebook a module, a faithful export, and imports that run one way."""

import ast
import graphlib
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = {
    "kernels": 0,
    "design": 1,
    "engines": 2,
    "inference": 3,
    "connectivity": 3,
    "essays": 3,
    "reporting": 4,
}
# Any layer may use these for wording and styling.
HELPERS = {"text", "theme"}
NOT_EXPORTED = {"__init__", "_modidx"}


def modules(root):
    paths = (root / "rerand").rglob("*.py")
    return {path.stem: path.read_text("utf-8") for path in paths if path.stem not in NOT_EXPORTED}


def owners(root):
    """Yield (module, notebook) for every `default_exp` directive."""
    for path in sorted(root.glob("nbs/*/*.ipynb")):
        for cell in json.loads(path.read_text("utf-8"))["cells"]:
            for module in re.findall(r"^#\| *default_exp +(\S+)", "".join(cell["source"]), re.M):
                yield module, path


def imports(source, known):
    """The package's modules that `source` imports, inside functions too."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = ".".join(filter(None, ["rerand" if node.level else "", node.module]))
            names += [f"{parent}.{alias.name}" for alias in node.names]
    inside = [name.partition(".")[2].partition(".")[0] for name in names if is_ours(name)]
    return {name if name in known else "__init__" for name in inside if name != "__version__"}


def is_ours(name):
    return name.partition(".")[0] == "rerand"


def import_graph(sources):
    return {module: imports(source, sources) for module, source in sources.items()}


def upward(graph, folders):
    """Imports from a later layer. `__init__` gathers every layer, so it is the last."""
    rank = {module: LAYERS[folder] for module, folder in folders.items()}
    rank |= dict.fromkeys(HELPERS, 0) | {"__init__": len(LAYERS)}
    return [(user, used) for user in graph for used in graph[user] if rank[used] > rank[user]]


def test_one_notebook_a_module():
    pairs = list(owners(ROOT))
    assert sorted(module for module, _ in pairs) == sorted(modules(ROOT))
    assert [path for path, n in Counter(path for _, path in pairs).items() if n > 1] == []


def test_export_matches_the_notebooks(tmp_path):
    """Export into an empty copy, which leaves uncommitted work alone and exposes orphans."""
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "settings.ini", tmp_path)
    (tmp_path / "rerand").mkdir()
    shutil.copy(ROOT / "rerand/__init__.py", tmp_path / "rerand")
    subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=tmp_path, check=True)
    fresh, kept = modules(tmp_path), modules(ROOT)
    stale = sorted(name for name in fresh | kept if fresh.get(name) != kept.get(name))
    assert stale == [], "These modules differ from their notebooks; run `make export`."
    init = "rerand/__init__.py"
    assert (tmp_path / init).read_bytes() == (ROOT / init).read_bytes()


def test_imports_have_no_cycle():
    graph = import_graph(modules(ROOT))
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)


def test_imports_respect_the_layers():
    folders = {module: path.parent.name for module, path in owners(ROOT)}
    assert upward(import_graph(modules(ROOT)), folders) == []


@pytest.mark.parametrize(
    "source",
    [
        "from .high import f",
        "from . import high",
        "import rerand.high",
        "def f():\n    from rerand.high import g",
    ],
)
def test_an_upward_import_is_seen(source):
    graph = import_graph({"low": source, "high": "from .low import f"})
    assert upward(graph, {"low": "kernels", "high": "engines"}) == [("low", "high")]
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()
