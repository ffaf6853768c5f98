import ast
import subprocess
import sys
from pathlib import Path

import pytest

import build
import supple

ROOT = Path(__file__).parents[2]
LAYERS = (
    {"arrays", "errors", "progress", "settings", "limits", "devices", "workers", "weights", "linalg"},
    {"rig", "geometry", "splats", "tracks"},
    {"skinning", "elastic", "baking", "fitting", "world"},
    {"jiggle", "retarget", "untangle", "softbody", "catch"},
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


def test_backend_imports_point_one_way():
    top = ROOT / "backend" / "supple"
    rank = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for path in set(top.rglob("*.py")) - {top / "__init__.py"}:
        here = path.relative_to(top).parts[0].removesuffix(".py")
        for name in imports(path, top):
            assert name[0] not in {"bpy", "bmesh", "mathutils", "supple_addon"}, path
            assert name[0] != "supple" or rank[name[1]] <= rank[here], (path, name)


def test_scene_layer_knows_no_tool_and_the_addon_imports_itself_relatively():
    top = ROOT / "blender_addon"
    for path in top.rglob("*.py"):
        for name in imports(path, top):
            assert name[0] != "supple_addon", path
            assert path.parent.name != "scene" or name[0] != "blender_addon" or name[1] == "scene", (path, name)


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
