"""The shape of the package."""

import ast
import graphlib
import re
from collections import defaultdict

import pytest

from tests.support.command import ROOT

PACKAGE = ROOT / "harness"
# A part may import only from the layers before its own.
LAYERS = [
    ["codes"],
    ["errors"],
    ["system"],
    ["platforms", "ops", "pin_formats"],
    ["config"],
    ["results"],
    ["runtime", "upstream"],
    ["fetch", "inspect", "test", "bench", "gate", "report", "github"],
    ["pins", "suite"],
    ["change"],
    ["policy", "build"],
    ["pipeline"],
    ["commands"],
    ["cli"],
    ["__main__", "sessions"],
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}
PARTS = sorted({name.split(".")[1] for name in MODULES if name != "harness"})


def imports_of(module):
    """Also those inside functions, and those for type checking alone."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for inner in (f"{node.module}.{alias.name}" for alias in node.names):
                yield inner if inner in MODULES else node.module


def imports_of_part(part):
    modules = (name for name in MODULES if f"{name}.".startswith(f"harness.{part}."))
    return {imported for module in modules for imported in imports_of(module)}


@pytest.mark.parametrize("part", PARTS)
def test_imports_run_one_way(part):
    used = {name.split(".")[1] for name in imports_of_part(part) if name.startswith("harness.")}
    assert {other for other in used - {part} if LEVEL[other] >= LEVEL[part]} == set()


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_only_ops_runtime_and_the_tracing_process_import_torch():
    users = {module for module in MODULES if "torch" in imports_of(module)}
    users -= {"harness.build.aot.tensors"}
    assert {module.split(".")[1] for module in users} == {"ops", "runtime"}


def test_only_platforms_import_one_platforms_code():
    inner = tuple(
        f"harness.platforms.{path.parent.name}" for path in PACKAGE.glob("platforms/*/__init__.py")
    )
    users = {
        part for part in PARTS if any(name.startswith(inner) for name in imports_of_part(part))
    }
    assert users == {"platforms"}


def test_no_two_types_share_a_name():
    places = defaultdict(list)
    for module, tree in MODULES.items():
        for node in tree.body:
            is_alias = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
            name = node.targets[0].id if is_alias else getattr(node, "name", "")
            if re.fullmatch(r"_?[A-Z][a-z]\w*", name):
                places[name.lstrip("_")].append(module)
    assert {name: found for name, found in places.items() if found[1:]} == {}


def test_no_logic_reads_one_of_our_messages():
    """So rewording a message cannot change a verdict. A kernel or a suite may say anything."""
    ours = r"(?<!fault)(?<!context)\.(?:message|why)"
    reads = re.compile(rf"{ours}(?:\.(?!format)\w+\(| ?[=!]= | in )|\bin [\w.]+{ours}\b")
    found = [
        f"{module}: {line.strip()}"
        for module, tree in MODULES.items()
        for line in ast.unparse(tree).splitlines()
        if reads.search(line) and "commit.message" not in line  # That is git's message.
    ]
    assert found == []


def test_package_names_no_kernel_and_no_upstream():
    names = [path.stem for pattern in ("kernels/*/", "pins/*") for path in ROOT.glob(pattern)]
    pattern = re.compile(rf"\b({'|'.join(names)})\b", re.IGNORECASE)
    naming = [path.name for path in PACKAGE.rglob("*.py") if pattern.search(path.read_text())]
    assert naming == ["cute_kernels.py"]  # It drives the DSL, as other code drives nvcc.
