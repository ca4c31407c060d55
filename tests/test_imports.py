"""The shape of the package."""

import ast
import re

import pytest

from tests.support.command import ROOT

PACKAGE = ROOT / "harness"
# A part may import only from the layers below its own. So stages do not import each other.
LAYERS = [
    ["errors"],
    ["system"],
    ["ops", "forms"],
    ["config"],
    ["results"],
    ["runtime", "upstream"],
    [
        "pins",
        "fetch",
        "build",
        "inspect",
        "suite",
        "test",
        "bench",
        "gate",
        "report",
        "github",
        "bisect",
        "adopt",
    ],
    ["flow"],
    ["cli"],
    ["__main__", "sessions"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
PARTS = sorted(
    {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    - {"__init__"}
)


def imports_of(part):
    for path in (*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("part", PARTS)
def test_imports_run_one_way(part):
    assert part in LEVEL
    used = {name[1] for name in imports_of(part) if name[0] == "harness"} - {part, "__version__"}
    assert {other for other in used if LEVEL[other] >= LEVEL[part]} == set()


def test_only_ops_and_runtime_import_torch():
    users = {part for part in PARTS if any(name[0] == "torch" for name in imports_of(part))}
    assert users == {"ops", "runtime"}


def test_package_names_no_kernel_and_no_upstream():
    names = [path.stem for folder in ("kernels", "pins") for path in (ROOT / folder).iterdir()]
    pattern = re.compile(rf"\b({'|'.join(names)})\b", re.IGNORECASE)
    assert [path for path in PACKAGE.rglob("*.py") if pattern.search(path.read_text())] == []
