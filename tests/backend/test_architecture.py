import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import build
import supple
from supple.core.errors import without_flags

ROOT = Path(__file__).parents[2]
BACKEND = (
    *("core", "rig", "geometry", "devices", "humanoid", "posing", "physics", "baking"),
    *("flesh", "chains", "io", "learned", "tools", "released"),
)
ADDON = (
    *("blender", "read", "write", "results", "chains", "files", "flesh"),
    *("sample", "tools", "cli", "registration", "restart"),
)


def imports(path, top):
    """Absolute names of what a file imports."""
    package = path.relative_to(top.parent).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) - node.level + 1]) if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "layers", "foreign"),
    [
        ("backend/supple", BACKEND, {"bpy", "bmesh", "mathutils", "supple_addon"}),
        ("blender_addon", ADDON, {"supple_addon"}),
    ],
)
def test_imports_point_one_way_and_only_polish_imports_another_tool(folder, layers, foreign):
    top = ROOT / folder
    for path in set(top.rglob("*.py")) - {top / "__init__.py"}:
        here = path.relative_to(top).with_suffix("").parts
        for package, *name in imports(path, top):
            assert package not in foreign, path
            if package == top.name and name[0] in layers and (here[0], name[0]) != ("registration", "cli"):
                assert layers.index(name[0]) <= layers.index(here[0]), (path, name)
                assert not name[0] == here[0] == "tools" or here[1] in (name[1], "polish"), (path, name)


def test_public_names_resolve():
    assert all(getattr(supple, name).__name__ == name for name in supple.__all__)


def test_settings_load_without_torch():
    script = "import sys, supple; supple.JiggleSettings(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_another_python_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 12, 1))
    with pytest.raises(SystemExit, match=r"3\.12.*Install Python 3\.11"):
        build.check_python()


def test_a_missing_library_is_named():
    message = build.explain_import_failure("ImportError: libXi.so.6: cannot open shared object file: No such file")
    assert "libXi.so.6" in message
    assert "apt install" in message


def test_no_message_that_the_window_may_show_names_a_flag():
    paths = [*ROOT.glob("backend/supple/**/*.py"), *ROOT.glob("blender_addon/**/*.py")]
    sources = (path.read_text(encoding="utf-8") for path in paths if "cli" not in path.relative_to(ROOT).parts)
    nodes = (node for source in sources if "--" in source for node in ast.walk(ast.parse(source)))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    flag = re.compile("[ (]--[a-z]")
    assert any(map(flag.search, texts)) and not list(filter(flag.search, map(without_flags, texts)))
