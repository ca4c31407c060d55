"""The architecture page says what it takes to add a target, a platform or a kind of kernel.

These tests add each to a copy of the package, with just that, and use it.
"""

import shutil
import sys

import pytest

from tests.support.command import ROOT, harness
from tests.support.repositories import KERNEL_YAML, gemm_then, write

PLATFORM = """\
from harness.platforms.base import Platform, Target
from harness.platforms.cpu import PLATFORM as CPU


class Toy(Platform):
    def targets(self):
        return [Target("toy1", self, has_device_code=False, needs_gpu=False, gpu_sized=False)]

    toolchain, open_device, allocate_shared = CPU.toolchain, CPU.open_device, CPU.allocate_shared


PLATFORM = Toy()
"""

# Its "source" is a shell script that prints the library.
BUILDER = """\
import hashlib
import subprocess

from harness.build.builder import Builder, Product, instance_on
from harness.results.provenance import Library


class ScriptBuilder(Builder):
    def __init__(self, context):
        self._context = context

    def build(self, units):
        for unit in units:
            yield {side: self._product(unit, side) for side in self._context.sides.names()}

    def _product(self, unit, side):
        project, _, instance = instance_on(side, unit, self._context.sides)
        tree = self._context.fetched.source(side, "tiny").tree
        command = ["sh", instance.sources[0].path, tree]
        content = subprocess.check_output(command, cwd=project.root)
        library = Library(hashlib.sha256(content).hexdigest(), instance.takes, "sh", (), "")
        return Product(library, content, 0.0, pins=["tiny"])


BUILDER = ScriptBuilder
"""
ROLE = '"script": Role("script", "so", claims=lambda i: ".sh" in str(i.sources)),'
SCRIPT = f"""
out=$(mktemp); g++ -shared -fPIC -I"$1/include" -I{ROOT}/harness/include kernels/mm/glue.cpp -o $out
cat $out; rm $out
"""


class Copy:
    def __init__(self, root):
        self.root = root
        shutil.copytree(ROOT / "harness", root / "harness")

    def add(self, path, after, text):
        file = self.root / "harness" / path
        assert after in file.read_text()
        file.write_text(file.read_text().replace(after, after + text, 1))

    def run(self, project, *arguments):
        command = [sys.executable, "-P", "-m", "harness", "-C", project.root]
        return harness(*arguments, "--json", command=command, PYTHONPATH=str(self.root))


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path / "copy")


def test_target_is_one_line(copy, project):
    line = '"sm87": CudaArchitecture((8, 7), 48, 16, 164, 2048, 16),'
    copy.add("platforms/cuda/architectures.py", "CUDA_TARGETS = {", line)
    project.write({"kernels/mm/kernel.yaml": KERNEL_YAML.replace("[cpu]", "[cpu, sm87]")})
    assert project.run("plan").code == 2

    jobs = copy.run(project, "plan").json["build"]["include"]
    assert "build.mm.sm87" in [job["job"] for job in jobs]


def test_platform_and_kind_of_kernel_are_each_one_package_and_one_line(copy, project):
    packages = {"platforms/toy/__init__.py": PLATFORM, "build/script/builder.py": BUILDER}
    write(copy.root / "harness", packages | {"build/script/__init__.py": ""})
    copy.add("platforms/__init__.py", '"rocm"', ', "toy"')
    copy.add("results/units.py", "ROLES = {", ROLE)
    description = KERNEL_YAML.replace("[cpu]", "[toy1]").replace("glue.cpp", "make.sh")
    project.commit({"kernels/mm/kernel.yaml": description, "kernels/mm/make.sh": SCRIPT})
    project.bump(gemm_then("d[0] += 1;"))

    ran = copy.run(project, "check", "--case=m1-n1-k1")

    assert (ran.code, ran.codes) == (1, {"wrong"})
    assert ran.json["reasons"][0]["check"]["target"] == "toy1"
